"""What every source shares: the first five guarantees, spaces, groups and statistics."""

import copy
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.env import Env, Observations, Step
from gaitway.env.contract import Rows
from gaitway.env.state import State
from gaitway.env.statistics import EpisodeStatistics
from gaitway.env.tree import pair_up, tree_map
from gaitway.errors import InputError
from gaitway.rows import as_mask, maybe_any, put

Groups = Mapping[str, Sequence[str]]
"""Our groups, each with those of the simulator's that it is made of."""


class Advance(NamedTuple):
    """A step up to its resets. Its tensors may be the simulator's own, which change later."""

    final_obs: Observations
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    metrics: Sequence[Tensor] = ()


@dataclass(frozen=True)
class Registered:
    """What a task says of its own training."""

    library: str | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    """Its agent config for `library`, as plain data."""
    num_envs: int | None = None
    least_return: float | None = None


class SourceEnv(Env):
    """Keeps guarantees 1 to 5 around a simulator that a subclass steps and resets.

    The subclass's `__init__` sets `num_envs`, `device`, `step_dt` and `max_episode_length`, and
    ends by calling `open`.
    """

    is_finite_horizon = False
    can_reset_alike = False
    gives_copies = True
    metric_names: Sequence[str] = ()
    """An episode's figure is each one's last value."""
    inner: Any
    """The simulator's own env."""

    @abstractmethod
    def advance(self, action: Tensor) -> Advance: ...

    @abstractmethod
    def restart(self, mask: Tensor | None, seed: int | None) -> Observations:
        """Reset the rows in `mask`, or all. Only those rows of the result are read."""

    def after_ends(self, ended: Tensor) -> Observations:
        """The first observations that follow the episodes which a step has just ended."""
        return self.restart(ended, None)

    def open(
        self,
        observations: Mapping[str, Any],
        actions: Any,
        *,
        seed: int | None,
        groups: Groups | None = None,
        clip_actions: float | None = None,
        lengths: Tensor | None = None,
    ) -> None:
        """Given the simulator's own episode `lengths`, the time limit is left to it."""
        self._groups = _check_groups(groups, observations) if groups else None
        found = self._grouped({name: own_space(space) for name, space in observations.items()})
        self.single_observation_space = _as_space(found)
        self.single_action_space = space = _bounded(own_space(actions), clip_actions)
        is_box = isinstance(space, spaces.Box)
        bounds = (space.low, space.high) if is_box else ()
        self.action_bounds = [torch.tensor(bound, device=self.device) for bound in bounds]
        self._clamps = is_box and bool(np.isfinite(bounds).any())
        self._action_kind = torch.float32 if is_box else torch.int64, self.device
        self._action_shape = (self.num_envs, *space.shape)
        self._keeps_time = lengths is None
        zeros = torch.zeros(self.num_envs, dtype=torch.int64, device=self.device)
        self.episode_length_buf = zeros if lengths is None else lengths
        self._seed, self._steps, self._closed = seed or 0, 0, False
        self._no_lines = torch.zeros(0, self.num_envs, device=self.device)
        self.logged: dict[str, Any] = {}
        """The simulator's own figures, from the last step that ended an episode."""
        self._make_statistics()
        self.reset(seed)

    def _make_statistics(self) -> None:
        self._state, metrics = State(), self.metric_names
        endings, over = ["terminated", "time_out"], dict.fromkeys(metrics, "last")
        self.statistics = EpisodeStatistics(
            self._state, self.num_envs, self.device, (), metrics, endings, over
        )

    def _grouped(self, theirs: Observations) -> Observations:
        if self._groups is None:
            return theirs
        return {
            group: theirs[names[0]] if len(names) == 1 else {name: theirs[name] for name in names}
            for group, names in self._groups.items()
        }

    def step(self, action: Tensor) -> Step:
        if self._closed:
            raise RuntimeError("the env is closed")
        if not isinstance(action, Tensor) or (action.dtype, action.device) != self._action_kind:
            action = torch.as_tensor(action, dtype=self._action_kind[0], device=self.device)
        if action.shape != self._action_shape:
            raise InputError(f"action: has shape {tuple(action.shape)}, not {self._action_shape}")
        action = action.clamp(*self.action_bounds) if self._clamps else action
        # Inference mode makes the simulator's calls cheaper. What leaves is copied outside it.
        with torch.inference_mode():
            final, reward, terminated, truncated, metrics = self.advance(action)
        self._steps += 1
        final, reward = tree_map(_copy, self._grouped(final)), reward.to(torch.float32, copy=True)
        terminated, ended = terminated.clone(), terminated.logical_or(truncated)
        if self._keeps_time:
            ended |= self.episode_length_buf.add_(1) >= self.max_episode_length
        time_out = ended.logical_xor(terminated)
        lines = torch.stack(list(metrics)).float() if metrics else self._no_lines
        returns, lengths = self.statistics.add_step(reward, self._no_lines, lines)
        extras = {"final_obs": final, "episode_return": returns.clone(), "episode_length": lengths}
        if metrics:
            extras |= dict(zip(self.metric_names, map(Tensor.clone, metrics), strict=True))
        self._obs = tree_map(Tensor.clone, final)
        if maybe_any(ended):
            with torch.inference_mode():
                self.statistics.end(ended, [terminated, time_out])
                self._begin(ended, self.after_ends(ended))
            if self.logged:
                extras["log"] = self.logged.copy()
        if self.is_finite_horizon:
            terminated, time_out = ended, torch.zeros_like(ended)
        return self.get_observations(), reward, terminated, time_out, extras

    def _begin(self, mask: Tensor, first: Observations) -> None:
        for kept, new in pair_up(self._obs, self._grouped(first)):
            put(kept, mask, new)
        self._state.clear(mask)
        if self._keeps_time:
            put(self.episode_length_buf, mask, 0)

    def reset(
        self, seed: int | None = None, env_ids: Rows | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        mask = as_mask(env_ids, self.num_envs, self.device)
        if mask.any():
            with torch.inference_mode():
                first = self.restart(None if mask.all() else mask, seed)
            self.begin_with(first, mask)
        return self.get_observations(), {}

    def begin_with(self, first: Observations, mask: Tensor | None = None) -> None:
        """Note that the simulator has begun new episodes, outside a step."""
        if mask is None or mask.all():
            self._obs = tree_map(_copy, self._grouped(first))
        rows = torch.ones(self.num_envs, dtype=torch.bool, device=self.device)
        self._begin(rows if mask is None else mask, first)

    def get_observations(self) -> Observations:
        return tree_map(Tensor.clone, self._obs)

    def progress(self) -> dict[str, Tensor]:
        return {"steps": torch.tensor(self._steps)}

    def resume(self, progress: dict[str, Tensor]) -> None:
        """The episodes under way are lost. New ones start, other than the run's first."""
        self._steps = int(progress["steps"])
        self.reset((self._seed + self._steps) % 2**31)

    def outline(self, num_envs: int) -> Self:
        """A stand-in with so many rows on the CPU, to size a learner by. It cannot be stepped."""
        other = copy.copy(self)
        other.num_envs, other.device, other._closed = num_envs, torch.device("cpu"), True
        other.action_bounds = [bound.cpu() for bound in self.action_bounds]
        other.episode_length_buf = torch.zeros(num_envs, dtype=torch.int64)
        other._obs = tree_map(lambda x: x[:1].cpu().repeat_interleave(num_envs, 0), self._obs)
        other._make_statistics()
        return other

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.shut_down()

    def shut_down(self) -> None:
        self.inner.close()

    @property
    def unwrapped(self) -> Any:
        return getattr(self.inner, "unwrapped", self.inner)


def _copy(values: Tensor) -> Tensor:
    return values.float() if values.dtype == torch.float64 else values.clone()


def own_space(space: Any) -> Any:
    """A Gymnasium space of float32, with a tuple's parts under their places. mjlab's will do."""
    parts = getattr(space, "spaces", None)
    if parts is not None:
        named = parts.items() if isinstance(parts, Mapping) else enumerate(parts)
        return spaces.Dict([(str(key), own_space(part)) for key, part in named])
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return space
    if not hasattr(space, "low"):
        raise InputError(f"the env has the space {space}, which cannot be held in tensors")
    dtype: Any = np.float32 if np.dtype(space.dtype).kind == "f" else space.dtype
    with np.errstate(over="ignore"):  # a float64's largest number becomes no bound
        low, high = (np.broadcast_to(x, space.shape).astype(dtype) for x in (space.low, space.high))
    return spaces.Box(low, high, dtype=dtype)


def _as_space(tree: Any) -> Any:
    if isinstance(tree, dict):
        return spaces.Dict([(key, _as_space(part)) for key, part in tree.items()])
    return tree


def _bounded(space: Any, limit: float | None) -> Any:
    is_box = isinstance(space, spaces.Box) and space.dtype == np.float32
    if not is_box and not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise InputError(
            f"the action space is {space}, and not a Box of floats, Discrete or MultiDiscrete"
        )
    if limit is None:
        return space
    if not is_box or not limit > 0:
        raise InputError(f"clip_actions: cannot clip the actions of {space} to ±{limit}")
    return spaces.Box(*(bound.clip(-limit, limit) for bound in (space.low, space.high)))


def _check_groups(groups: Groups, theirs: Mapping[str, Any]) -> Groups:
    for group, names in groups.items():
        if not names or set(names) - set(theirs):
            raise InputError(
                f"groups.{group}: must be some of the task's {list(theirs)}, not {list(names)}"
            )
    if "policy" not in groups:
        raise InputError('groups: must have one called "policy"')
    return groups


def with_policy(theirs: Sequence[str]) -> Groups | None:
    """The simulator's groups and, if none is called "policy", its actor's under that name too."""
    if "policy" in theirs:
        return None
    actor = "actor" if "actor" in theirs else theirs[0]
    return {"policy": [actor]} | {name: [name] for name in theirs}
