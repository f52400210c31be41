"""The base class of hand-written envs. Its `step` is where the contract is kept."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.env.contract import Env, Observations, Rows, Step
from gaitway.env.devices import find_device, one_torch_thread, uploaded
from gaitway.env.divergence import DivergenceWatch
from gaitway.env.random import RowRandom
from gaitway.env.replay import ReplayedStep
from gaitway.env.snapshot import Snapshot
from gaitway.env.state import State
from gaitway.env.statistics import EpisodeStatistics
from gaitway.env.timing import steps_in
from gaitway.env.tree import leaves, pair_up, space_of, tree_map
from gaitway.errors import InputError
from gaitway.rows import as_mask, maybe_any, put


class _OpenedAfterInit(ABCMeta):
    """Opens an env once its subclass's `__init__` has returned."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        with torch.inference_mode(False):  # or its buffers could not be written outside that mode
            env = super().__call__(*args, **kwargs)
            env._open()
        return env


class DirectEnv(Env, metaclass=_OpenedAfterInit):
    """An env written as a few methods over whole batches.

    Keep state in `buffer`s, draw from `random`, and write `start`, `advance`, `observe` and
    `rewards`. Resets, final observations, time limits, divergence, statistics and saving follow.
    """

    gives_copies = True
    use_graph: bool = True
    """On CUDA, whether a step is captured as a graph. It may be changed at any time."""
    use_threads: bool = True
    """Whether torch may use its thread pool in a step or a reset. It pays only for heavy ones."""
    _replayed: ReplayedStep | None = None

    def __init__(
        self,
        num_envs: int,
        device: str | torch.device,
        seed: int,
        *,
        control_dt: float,
        episode_seconds: float,
        action_space: spaces.Space[Any] | None,
        is_finite_horizon: bool = False,
    ) -> None:
        if not isinstance(num_envs, int) or num_envs < 1:
            raise InputError(f"num_envs: must be a whole number above 0, not {num_envs!r}")
        if not control_dt > 0:
            raise InputError(f"control_dt: must be above 0, not {control_dt}")
        self.registered = State()
        self.num_envs = num_envs
        self.device = find_device(device)
        self.step_dt = control_dt
        self.max_episode_length = steps_in(episode_seconds, control_dt, "episode_seconds")
        self.is_finite_horizon = is_finite_horizon
        self.all_rows = torch.ones(num_envs, dtype=torch.bool, device=self.device)
        self.random = RowRandom(self.buffer("random", dtype=torch.int64, lasting=True))
        self.random.seed(seed, self.all_rows)
        self.episode_length_buf = self.buffer("episode_length", dtype=torch.int64)
        self.steps = self.registered.add_shared("steps", torch.tensor(0, device=self.device))
        """Steps taken since the env was made, for curricula."""
        self.divergences = DivergenceWatch(self.buffer("bad_start"))
        self._one = torch.ones_like(self.steps)  # a Python 1 would be converted on every call
        self._no_lines = torch.zeros(0, num_envs, device=self.device)
        self._seed = seed
        self._closed = False
        if action_space is not None:
            self.set_action_space(action_space)

    @abstractmethod
    def start(self, mask: Tensor) -> None:
        """Give the rows in `mask` their start state. Their buffers have just been cleared."""

    @abstractmethod
    def advance(self, action: Tensor) -> None:
        """Simulate one control step. `action` is finite and inside the action space."""

    @abstractmethod
    def observe(self) -> Observations:
        """The observation groups of the present state. It must change nothing."""

    @abstractmethod
    def rewards(self) -> dict[str, Tensor]:
        """The step's reward in named parts, each of shape (num_envs,)."""

    def terminations(self) -> dict[str, Tensor]:
        """Named masks of the rows that have failed or finished. The time limit is not one."""
        return {}

    def metrics(self) -> dict[str, Tensor]:
        """Named measurements, each of shape (num_envs,), to average over episodes."""
        return {}

    def faults(self) -> dict[str, Tensor]:
        """Named masks of rows that diverged in a way that no observation or reward shows."""
        return {}

    def prepare(self) -> None:
        """Change what the next step depends on, such as a goal: after rewards, before `observe`."""

    def review(self, ended: Tensor) -> None:
        """Look at every step's outcome before the `ended` rows are reset, as a curriculum does."""

    def restored(self) -> None:
        """Refresh whatever is derived from buffers, after they were loaded or copied."""

    def buffer(
        self,
        name: str,
        *shape: int,
        dtype: torch.dtype = torch.float32,
        fill: float = 0,
        lasting: bool = False,
    ) -> Tensor:
        """New state of shape (num_envs, *shape), to write in place. It is saved with the env.

        A reset sets a row back to `fill`, unless the buffer is `lasting`.
        """
        # Rows are the fastest axis in memory: torch vectorises along it, and not across 3 columns.
        tensor = torch.full((*shape, self.num_envs), fill, dtype=dtype, device=self.device)
        return self.adopt(name, tensor.movedim(-1, 0), None if lasting else fill)

    def adopt(self, name: str, tensor: Tensor, fill: float | None = None) -> Tensor:
        """Make a buffer of a tensor that exists, such as a view of a simulator's memory."""
        return self.registered.add_rows(name, tensor, fill)

    def set_action_space(self, space: spaces.Space[Any]) -> None:
        """For an env that does not know its action space until it is partly built."""
        if space.shape is None:
            raise InputError(f"action_space: {space} is not a Box, Discrete or MultiDiscrete")
        self.single_action_space = space
        self.action_bounds: list[Tensor] = []
        if isinstance(space, spaces.Box):
            self.action_bounds = [self.tensor(bound) for bound in (space.low, space.high)]
        dtype = torch.float32 if self.action_bounds else torch.int64
        self.action = self.buffer("action", *space.shape, dtype=dtype)
        """This step's action, inside the action space. Zero at the start of an episode."""
        self.previous_action = self.buffer("previous_action", *space.shape, dtype=dtype)

    def tensor(self, values: Any) -> Tensor:
        """A float32 constant on the env's device. A captured step may ask for one too."""
        if not self.all_rows.is_cpu:
            return uploaded(np.asarray(values), self.device)
        return torch.tensor(np.asarray(values), dtype=torch.float32, device=self.device)

    def step(self, action: Tensor) -> Step:
        self._require_open()
        action = torch.as_tensor(action, device=self.device)
        if action.shape != self.action.shape:
            raise InputError(
                f"action: has shape {tuple(action.shape)}, not {tuple(self.action.shape)}"
            )
        if self.divergences.trail is not None:
            self.divergences.trail.add(action)
        if self._replayed and self.use_graph:
            return self._replayed(action)
        with self._threads():
            return self._step(action)

    def _threads(self) -> AbstractContextManager[None]:
        return nullcontext() if self.use_threads else one_torch_thread()

    @property
    def is_captured(self) -> bool:
        """Whether steps are being replayed from a CUDA graph."""
        return bool(self._replayed and self.use_graph and self._replayed.graph.is_captured)

    def recapture(self) -> None:
        """Capture the step again, after a change that it depends on and gaitway cannot see."""
        if self._replayed:
            self._replayed.discard()

    def ran_out_of_room(self) -> bool:
        """Whether rows diverged since the last call for a simulator's buffer that has now grown."""
        return False

    def _step(self, action: Tensor) -> Step:
        # Inference mode makes each call a quarter cheaper. What leaves is copied outside it.
        with torch.inference_mode():
            *outcome, ended = self._move_on(action)
        reward, terminated, truncated, diverged, returns, lengths = (x.clone() for x in outcome)
        extras = {
            "final_obs": self.get_observations(),
            "diverged": diverged,
            "episode_return": returns,
            "episode_length": lengths,
        }
        with torch.inference_mode():
            self._call("review", ended)
            if maybe_any(ended):
                self._restart(ended)
        return self.get_observations(), reward, terminated, truncated, extras

    def _move_on(self, action: Tensor) -> tuple[Tensor, ...]:
        """A step up to its resets."""
        self.previous_action.copy_(self.action)
        self.action.copy_(action)
        if self.action_bounds:
            self.action.nan_to_num_(0, 0, 0).clamp_(*self.action_bounds)
        self.steps.add_(self._one)
        self.episode_length_buf.add_(self._one)
        self.random.next_step()
        self._call("advance", self.action)
        failures = self._call("terminations")
        rewards = self._lines(self._call("rewards")).mul_(self.reward_weights)
        metrics = self._lines(self._call("metrics"))
        self._call("prepare")
        observations = self._call("observe")
        faults = self._call("faults")

        reward, pairs = rewards.sum(0), pair_up(self._observations, observations)
        checked = [action, reward, *(new for _, new in pairs if new.is_floating_point())]
        not_finite = self.divergences.find([*checked, metrics.T] if len(metrics) else checked)
        diverged = reduce(Tensor.logical_or_, faults.values(), not_finite)
        if maybe_any(diverged):
            faults = {"action": action.float()} | faults
            self.divergences.note(
                diverged, self.steps, self._suspects(faults, rewards, metrics, observations)
            )
            for values in reward, rewards, metrics:
                values.masked_fill_(diverged, 0)
            failures = {name: failed & ~diverged for name, failed in failures.items()}
            for kept, new in pairs:  # the last sound observation stands in as the final one
                put(kept, ~diverged, new)
        else:
            for kept, new in pairs:
                kept.copy_(new)

        terminated = reduce(Tensor.logical_or, failures.values(), diverged)
        ended = (self.episode_length_buf >= self.max_episode_length).logical_or_(terminated)
        time_out = ended ^ terminated
        returns, lengths = self.statistics.add_step(reward, rewards, metrics)
        if maybe_any(ended):
            self.statistics.end(ended, [*failures.values(), time_out, diverged])
        if self.is_finite_horizon:
            terminated, time_out = ended, torch.zeros_like(ended)
        return reward, terminated, time_out, diverged, returns, lengths, ended

    def reset(
        self, seed: int | None = None, env_ids: Rows | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        self._require_open()
        mask = as_mask(env_ids, self.num_envs, self.device)
        if seed is not None:
            self.random.seed(seed, mask)
        with self._threads():
            with torch.inference_mode():
                self._restart(mask)
            return self.get_observations(), {}

    def reseed(self, seed: int) -> None:
        """Make all later draws follow from `seed`, with no reset."""
        self.random.seed(seed, self.all_rows)

    def get_observations(self) -> Observations:
        return tree_map(Tensor.clone, self._observations)

    def state_dict(self) -> dict[str, Tensor]:
        self._require_open()
        return self.registered.save()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.registered.load(state)
        self.restored()

    def copy_rows(self, source: Rows) -> None:
        source = torch.as_tensor(source, device=self.device)
        if source.shape != (self.num_envs,) or source.dtype == torch.bool:
            raise InputError(f"copy_rows needs one row index for each of the {self.num_envs} envs")
        self.registered.copy_rows(source)
        self.restored()

    def close(self) -> None:
        self._closed, self._replayed, self.divergences.trail = True, None, None
        self.registered = State()  # adopted tensors keep their simulator alive

    def __setattr__(self, name: str, value: Any) -> None:
        old = self.__dict__.get(name)
        if isinstance(old, Tensor) and value is not old and self.registered.holds(old):
            if name != "episode_length_buf":  # which learners assign, to stagger episodes
                raise AttributeError(
                    f"{name} is a buffer, and a new tensor would not be reset or saved. "
                    f"Write into it: self.{name}[:] = ..."
                )
            value = old.copy_(value)
        super().__setattr__(name, value)

    def _open(self) -> None:
        """Run each hook once to learn its names and shapes, then start the first episodes."""
        self._call("start", self.all_rows)
        observations = self._call("observe")
        if not isinstance(observations, dict) or "policy" not in observations:
            raise InputError('observations: there must be a group called "policy"')
        for path, value in leaves(observations, "observations"):
            if value.shape[:1] != (self.num_envs,):
                raise InputError(f"{path}: has shape {tuple(value.shape)}, not one row per env")
        self._observations = tree_map(_storage_for, observations)
        for path, value in leaves(self._observations, "observations"):
            self.registered.add_rows(path, value)
        self._floats = [x for _, x in leaves(self._observations) if x.is_floating_point()]
        found = space_of(self._observations)
        declared = getattr(self, "single_observation_space", found)  # to give an image's range
        if _layout(declared) != _layout(found):
            raise InputError(f"single_observation_space: is {declared}, and observe gives {found}")
        self.single_observation_space = declared

        self._names = {hook: self._probe(hook) for hook in ("rewards", "metrics", "terminations")}
        if not hasattr(self, "reward_weights"):
            self.reward_weights = torch.ones(len(self._names["rewards"]), 1, device=self.device)
        self.statistics = EpisodeStatistics(
            self.registered,
            self.num_envs,
            self.device,
            self._names["rewards"],
            self._names["metrics"],
            [*self._names["terminations"], "time_out", "diverged"],
            getattr(self, "metrics_over", None),
        )
        self._call("review", ~self.all_rows)
        self.reset(self._seed)
        if not self.all_rows.is_cpu:
            # Discrete actions too come as floats, in which a NaN still shows.
            dtype = torch.float32 if self.action_bounds else torch.float64
            self._replayed = ReplayedStep(
                f"{type(self).__name__}'s step",
                self._whole_step,
                torch.zeros(self.action.shape, dtype=dtype, device=self.device),
                lambda: Snapshot(self._watched(), self._unwatched()),
                lambda: self.random.stream,
            )

    def _whole_step(self, action: Tensor) -> Step:
        """A step that takes nothing over from the one before but buffers."""
        return self._step(action)

    def _watched(self) -> dict[str, Any]:
        """By name, where the Python values that a step depends on are found."""
        return {"env": self}

    def _unwatched(self) -> list[Any]:
        """What changes in Python with no effect on a later step."""
        return [self.random, self._replayed, self.divergences]

    def _probe(self, hook: str) -> list[str]:
        values = self._call(hook)
        if not isinstance(values, dict):
            raise InputError(f"{hook}() must return a dict of tensors by name")
        for name, value in values.items():
            if not isinstance(value, Tensor) or value.shape != (self.num_envs,):
                found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
                raise InputError(f"{hook}.{name}: must give shape (num_envs,), not {found}")
            if hook == "terminations" and value.dtype != torch.bool:
                raise InputError(f"{hook}.{name}: must give booleans, not {value.dtype}")
            if hook == "terminations" and name in ("time_out", "diverged"):
                raise InputError(f"{hook}.{name}: the env itself ends episodes under this name")
        return list(values)

    def _call(self, hook: str, *args: Tensor) -> Any:
        self.random.begin(hook)
        return getattr(self, hook)(*args)

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeError("the env is closed")

    def _lines(self, values: dict[str, Tensor]) -> Tensor:
        if not values:
            return self._no_lines
        return torch.stack(list(values.values())).float()

    def _restart(self, mask: Tensor) -> None:
        self.registered.clear(mask)
        self.random.next_episode(mask)
        self._call("start", mask)
        observations = self._call("observe")
        for kept, new in pair_up(self._observations, observations):
            put(kept, mask, new)
        self.divergences.hide_bad_starts(self._floats)

    def _suspects(
        self,
        faults: dict[str, Tensor],
        rewards: Tensor,
        metrics: Tensor,
        observations: Observations,
    ) -> Iterator[tuple[str, Tensor]]:
        """What may have made a row diverge, with causes before their effects."""
        yield from faults.items()
        for hook, lines in ("rewards", rewards), ("metrics", metrics):
            yield from zip((f"{hook}.{name}" for name in self._names[hook]), lines, strict=True)
        yield from (p for p in self._observation_parts(observations) if p[1].is_floating_point())

    def _observation_parts(self, observations: Observations) -> Iterator[tuple[str, Tensor]]:
        """The smallest named pieces of the observations, to name the one that diverged."""
        return leaves(observations, "observations")


def _layout(space: spaces.Space[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _layout(part) for key, part in space.items()}
    return space.shape, space.dtype


def _storage_for(value: Tensor) -> Tensor:
    if not isinstance(value, Tensor):
        raise InputError(f"observations: must be tensors in dicts, not a {type(value).__name__}")
    dtype = torch.float32 if value.is_floating_point() else value.dtype
    return torch.zeros(value.shape, dtype=dtype, device=value.device)
