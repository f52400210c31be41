"""What the trainers of other libraries share: native settings, seeding, saving and timing."""

import copy
import io
import time
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from gaitway import ranks
from gaitway.env import Observations
from gaitway.env.devices import seeded_torch
from gaitway.env.tree import by_path, tree_map
from gaitway.errors import GaitwayError, InputError
from gaitway.rl import moments, snapshot
from gaitway.rl.adapter import is_unbounded
from gaitway.rl.libraries import has_schedule
from gaitway.rl.trainer import Trainer
from gaitway.rl.view import FlatView


class OutsideTrainer(Trainer):
    """A library's own learner, run one iteration at a time on a `FlatView` of the env."""

    library: ClassVar[str]
    """Its native settings are under `agent.` and this."""
    title: ClassVar[str]
    is_sac: ClassVar[bool] = False
    has_memory: ClassVar[bool] = False
    decided: ClassVar[dict[str, str]] = {}
    """Native settings that are not the user's to give, each with the reason."""
    saved: dict[str, str]
    """The trainer's attributes that a checkpoint holds: dotted paths, by their names there."""
    own: ClassVar[tuple[str, ...]] = ()
    """The names in `saved` that belong to the episodes under way, and so to one process."""

    @abstractmethod
    def build_learner(self) -> None:
        """Make the library's learner on `self.view`, and set `saved`."""

    @abstractmethod
    def learn(self) -> dict[str, float]:
        """One iteration, from the env's present state. Returns figures to log."""

    def arrange(self, group: str, rows: Tensor) -> Observations:
        """The rows of a group with images, as the groups that the library's CNN takes."""
        return {group: rows}

    def normalizers(self) -> list[moments.Moments]:
        """Those that the library does not share between processes."""
        return []

    def kept(self) -> tuple[int, str]:
        if self.is_sac:
            return 2 * self.agent.sac.buffer_size, "agent.sac.buffer_size"
        return super().kept()

    def build(self) -> None:
        name, actions = f"{self.title}'s {'SAC' if self.is_sac else 'PPO'}", self.frame.actions
        if self.agent.memory and not self.has_memory:
            raise InputError(f'agent.memory: {name} cannot train a "{self.agent.memory}" here')
        if self.agent.schedule != "constant" and not has_schedule(
            self.library, "sac" if self.is_sac else "ppo"
        ):
            raise InputError(
                f"agent.schedule: {name} sets its own rate. Make this constant, and see "
                f"agent.{self.library}"
            )
        if self.agent.optimizer != "adam":
            raise InputError(f'agent.optimizer: {name} has no "{self.agent.optimizer}". Use adam')
        if self.is_sac and (actions.choices or is_unbounded(actions.space)):
            raise InputError(
                f"{name} squashes its actions into a Box's bounds, and the action space is "
                f"{self.env.single_action_space}. Give the task bounded, continuous actions"
            )
        self._has_updated = False
        self.view = FlatView(self.env, self.frame, self.stepped, self.arrange)
        self._steps, self._threads, self._collected = 0, torch.get_num_threads(), 0.0
        try:
            with self._seeded(0), redirect_stdout(io.StringIO()), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # they are about the library's own internals
                self.build_learner()
        except InputError:
            raise
        except Exception as error:  # libraries refuse a setting with errors of every kind
            if ranks.is_lost_contact(error):
                raise
            raise self._refusal(error) from error

    def _refusal(self, error: Exception) -> InputError:
        given = ", ".join(f"agent.{self.library}.{path}" for path in self.native())
        reason = " ".join(repr(error).split())[:400]
        return InputError(f"{self.title} cannot use {given or 'these agent settings'}: {reason}")

    def iterate(self) -> dict[str, float]:
        start = self._collected = time.perf_counter()
        self._steps, self._threads = 0, torch.get_num_threads()
        torch.set_num_threads(1)  # until the rollout ends: idle workers spin on physics' cores
        try:
            apart = self.normalizers() if ranks.count() > 1 else []
            with self._seeded(self.iteration + 1), moments.shared(apart):
                figures = self.learn()
        except Exception as error:
            if ranks.is_lost_contact(error):
                raise
            if any(not x.isfinite().all() for x in self.policy().parameters()):
                raise self.divergence() from error
            # Some settings are first read in an update.
            if self.native() and not self._has_updated and not isinstance(error, GaitwayError):
                raise self._refusal(error) from error
            raise
        finally:
            torch.set_num_threads(self._threads)
        self._has_updated = (
            self.iteration * self.agent.horizon > self.agent.sac.warmup_steps * self.is_sac
        )
        return figures | {"time/collect": self._collected - start}

    def stepped(self, ended: Tensor) -> None:
        """Called after each step of the env."""
        self._steps += 1
        if self._steps == self.agent.horizon:
            self._collected = time.perf_counter()
            torch.set_num_threads(self._threads)

    @contextmanager
    def _seeded(self, stage: int) -> Iterator[None]:
        """Libraries draw from the global generators. Seeding each stage makes a resume exact."""
        seed = int(np.random.SeedSequence([self.seed, stage]).generate_state(1)[0])
        before = np.random.get_state()
        try:
            with seeded_torch(seed, self.device):
                np.random.seed(seed)
                yield
        finally:
            np.random.set_state(before)

    def settings(self, translated: dict[str, Any]) -> dict[str, Any]:
        """`translated`, with the user's native settings laid over it."""
        merged = tree_map(copy.deepcopy, translated)  # which also parts dicts that are one
        for path, value in self.native().items():
            for key, reason in self.decided.items():
                if f"{path}.".startswith(f"{key}.") or key.startswith(f"{path}."):
                    raise InputError(f"agent.{self.library}.{path}: cannot be given: {reason}")
            *parents, last = path.split(".")
            node = merged
            for parent in parents:
                if not isinstance(node.get(parent), dict):
                    node[parent] = {}
                node = node[parent]
            node[last] = copy.deepcopy(value)
        return merged

    def native(self) -> dict[str, Any]:
        """The user's native settings, by dotted path."""
        return dict(by_path(getattr(self.agent, self.library)))

    def even_minibatches(self) -> int:
        """The most, up to `agent.minibatches`, of one size. With a memory they are whole envs."""
        whole = self.env.num_envs if self.agent.memory else self.samples
        return next(count for count in range(self.agent.minibatches, 0, -1) if not whole % count)

    def state_dict(self) -> dict[str, Any]:
        return snapshot.capture(self, self.saved) | {"iteration": self.iteration}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        snapshot.restore(self, self.saved, state, self.device)
        self.iteration = state["iteration"]


def under(owner: str, *names: str) -> dict[str, str]:
    """Entries of `saved` for attributes of one owner."""
    prefix = owner.rpartition(".")[2]
    return {f"{prefix}.{name}": f"{owner}.{name}" for name in names}
