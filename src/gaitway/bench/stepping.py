"""How fast an env steps, and how fast its physics could with nothing around it."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch import Tensor

from gaitway.env import Env
from gaitway.managers import SceneEnv
from gaitway.sim.backend import PARAMETERS
from gaitway.sim.cpu import CpuBackend

Block = Callable[[], float]
"""Does some steps, and returns the seconds that one took."""

_ACTIONS = 17
_WARM_UP_STEPS = 30  # a robot has landed by then, and a GPU has its graph
_BLOCK_SECONDS, _LONGEST_BLOCK, _FEWEST_ROUNDS = 0.05, 50, 3


def clock_for(device: torch.device) -> Callable[[], float]:
    """Gives the time once the device has finished its work."""

    def after_the_gpu() -> float:
        torch.cuda.synchronize(device)
        return time.perf_counter()

    return after_the_gpu if device.type == "cuda" else time.perf_counter


def random_actions(env: Env) -> Iterator[Tensor]:
    """Normal with a deviation of 0.5 or, if they are choices, uniform."""
    space = batch_space(env.single_action_space, env.num_envs)
    space.seed(0)
    assert space.shape is not None
    if isinstance(env.single_action_space, spaces.Box):
        drawn = 0.5 * space.np_random.standard_normal((_ACTIONS, *space.shape), np.float32)
    else:
        drawn = np.stack([space.sample() for _ in range(_ACTIONS)])
    return cycle(torch.from_numpy(drawn).to(env.device).unbind())


def stagger(env: Env) -> None:
    """Make the episodes of all ages, as in a long run, where some end on nearly every step."""
    with torch.inference_mode():
        env.episode_length_buf.copy_(torch.arange(env.num_envs) * 7919 % env.max_episode_length)


def take_turns(blocks: Sequence[Block], seconds: float) -> list[float]:
    """The median of each. They run in turn, so that all meet the same load on the machine."""
    end, rounds = time.perf_counter() + seconds, list[list[float]]()
    while len(rounds) < _FEWEST_ROUNDS or time.perf_counter() < end:
        rounds.append([block() for block in blocks])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


class Stepper:
    """A `Block` of an env's steps under random actions. It first warms up, for at most `seconds`.

    `batch` is the env's `mujoco.batch.Batch`, if its physics is one.
    """

    def __init__(self, env: Env, seconds: float, clock: Callable[[], float] | None = None) -> None:
        self.env, self.actions = env, random_actions(env)
        self.clock = clock or clock_for(env.device)
        backend = env.scene.backend if isinstance(env, SceneEnv) else None
        self.batch: Any = backend.batch if isinstance(backend, CpuBackend) else None
        self.records = False
        self.starts: list[tuple[np.ndarray, np.ndarray]] = []
        """If it `records`: the state before each step of the latest block, and its controls."""
        stagger(env)
        end, times = time.perf_counter() + seconds, [self._step()]
        while len(times) < _WARM_UP_STEPS and (
            env.device.type != "cpu" or time.perf_counter() < end
        ):
            times.append(self._step())
        self.steps = int(np.clip(_BLOCK_SECONDS / max(times[-1], 1e-9), 1, _LONGEST_BLOCK))
        """In a block."""

    def __call__(self) -> float:
        if not self.records:
            start = self.clock()
            for _ in range(self.steps):
                self.env.step(next(self.actions))
            return (self.clock() - start) / self.steps
        self.starts.clear()
        total = 0.0
        for _ in range(self.steps):
            state = self.batch.state.copy()
            total += self._step()
            self.starts.append((state, self.batch.ctrl.copy()))
        return total / self.steps

    def _step(self) -> float:
        action, start = next(self.actions), self.clock()
        self.env.step(action)
        return self.clock() - start


class Bare:
    """A `Block` of `Batch.step` alone, from each state of `stepper`'s latest, with its controls."""

    def __init__(self, stepper: Stepper, threads: int | None = None) -> None:
        from mujoco.batch import Batch

        env, own = stepper.env, stepper.batch
        assert isinstance(env, SceneEnv)
        self._stepper, self._substeps, stepper.records = stepper, env.scene.substeps, True
        self.batch = Batch(env.scene.model, env.num_envs, threads or own.nthread)
        varied = [name for name in env.state_dict() if name.startswith(PARAMETERS)]
        for field in (name.removeprefix(PARAMETERS) for name in varied):
            self.batch.expand(field)[:] = own.expand(field)
        if varied:
            self.batch.set_const()

    def __call__(self) -> float:
        clock, total = self._stepper.clock, 0.0
        for state, ctrl in self._stepper.starts:
            self.batch.state[:], self.batch.ctrl[:] = state, ctrl
            start = clock()
            self.batch.step(nstep=self._substeps)
            total += clock() - start
        return total / len(self._stepper.starts)
