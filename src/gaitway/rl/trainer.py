"""What a run needs of a learner, so that saving, export and evaluation are written once."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch

from gaitway.config import Agent
from gaitway.env import Env
from gaitway.env.devices import find_device
from gaitway.env.foreign import as_env
from gaitway.errors import GaitwayError
from gaitway.rl.frame import Frame
from gaitway.rl.policy import Policy

Report = Callable[[dict[str, float]], None]

# A solved task gives little KL, so the rate climbs. Much above this, one update can undo it all.
_LEAST_RATE, _MOST_RATE = 1e-6, 3e-3
_RATE_CHANGE = 1.5  # at most, per iteration


class Trainer(ABC):
    """A learner on `env`. It learns on `device`, which is the env's by default."""

    def __init__(
        self,
        env: Env,
        agent: Agent | None = None,
        device: str | torch.device | None = None,
        seed: int = 0,
    ) -> None:
        env = as_env(env)
        self.env, self.agent, self.seed = env, agent or Agent(), seed
        self.device = find_device(device or env.device)
        self.frame = Frame.of(env, self.agent.symmetry, self.agent.cnn).on(self.device)
        self.iteration = 0
        """Iterations finished so far."""
        self.samples = env.num_envs * self.agent.horizon
        """Env steps in the latest iteration."""
        for layout in self.frame.with_images.values():
            layout.require_room(*self.kept())
        self.build()

    def kept(self) -> tuple[int, str]:
        """How many observations the learner holds at once, and the setting that lowers that."""
        return self.samples, "agent.num_envs"

    @abstractmethod
    def build(self) -> None:
        """Make the networks and the optimisers."""

    @abstractmethod
    def iterate(self) -> dict[str, float]:
        """Collect, update, and return figures to log, "time/collect" among them."""

    def train(self, iterations: int, report: Report | None = None) -> None:
        """Go on until `iterations` are finished in all.

        `report` gets each iteration's figures. It may save the trainer, or raise to stop it.
        """
        while self.iteration < iterations:
            start = time.perf_counter()
            figures = self.iterate()
            if not all(math.isfinite(figures[tag]) for tag in figures if tag.startswith("loss/")):
                raise self.divergence()
            self.iteration += 1
            figures["time/update"] = time.perf_counter() - start - figures["time/collect"]
            if report:
                report(figures)

    def divergence(self) -> GaitwayError:
        return GaitwayError(
            f"the loss is not finite in iteration {self.iteration + 1}. "
            "Lower agent.learning_rate, or look for a reward or observation that is huge"
        )

    def adapted(self, rate: float, kl: float) -> float:
        """The learning rate for the update after one that moved the policy by `kl`."""
        if self.agent.target_kl is None:
            return self.scheduled(rate)
        change = math.sqrt(self.agent.target_kl * self._share() / (abs(kl) + 1e-12))
        rate *= _clamp(change, 1 / _RATE_CHANGE, _RATE_CHANGE)
        return _clamp(rate, _LEAST_RATE, max(_MOST_RATE, self.agent.learning_rate))

    def scheduled(self, rate: float) -> float:
        """The next iteration's value of a learning rate that does not follow the KL."""
        is_constant = self.agent.schedule == "constant"
        return rate if is_constant else self.agent.learning_rate * self._share()

    def _share(self) -> float:
        """What the schedule leaves for the next iteration."""
        done = min((self.iteration + 1) / self.agent.iterations, 1)
        shares = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
        return shares[self.agent.schedule]

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Everything of the learner's that later iterations depend on, as tensors and numbers."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def policy(self) -> Policy:
        """A frozen copy, on the CPU, that maps the raw `policy` group to the likeliest action."""

    def close(self) -> None:  # noqa: B027 (not every learner holds anything)
        """Release what the learner holds. The env stays open."""


def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
