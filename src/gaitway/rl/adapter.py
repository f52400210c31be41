"""What every library's adapter does: check the env, clip, copy, move, and sort out the flags."""

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.env import Env, Observations
from gaitway.env.contract import Rows
from gaitway.env.devices import find_device
from gaitway.env.foreign import as_env
from gaitway.env.transfer import moved, sent
from gaitway.errors import InputError
from gaitway.rl.layout import ActionLayout

_NEEDED = (
    "step",
    "reset",
    "close",
    "num_envs",
    "device",
    "is_finite_horizon",
    "single_observation_space",
    "single_action_space",
)


class Outcome(NamedTuple):
    """A step, on the learner's device but for the extras.

    Those are the env's own, and so may the observations be. The rest are copies.
    """

    obs: Observations
    final_obs: Observations
    reward: Tensor
    ended: Tensor
    time_out: Tensor
    """Ended, and to be bootstrapped from `final_obs`."""
    extras: dict[str, Any]


class Link:
    """An env, as seen from a learner on `device`, whose actions are clipped to ±`clip_actions`."""

    def __init__(
        self,
        env: Env,
        device: str | torch.device | None = None,
        clip_actions: float | None = None,
        needs: Sequence[str] = (),
    ) -> None:
        env = as_env(env)
        if missing := [name for name in (*_NEEDED, *needs) if not hasattr(env, name)]:
            raise InputError(
                f"a {type(env).__name__} is not a batched RL env: it has no {', '.join(missing)}"
            )
        if "policy" not in getattr(env.single_observation_space, "spaces", ()):
            raise InputError(f'the observations of {env!r} have no group called "policy"')
        self.env, self.num_envs = env, env.num_envs
        self.sim_device = torch.empty(0, device=env.device).device  # with its index filled in
        self.device = self.sim_device if device is None else find_device(device)
        self.groups: spaces.Dict = copy.deepcopy(env.single_observation_space)
        self.actions = ActionLayout(env.single_action_space)
        self.clip = check_limit("clip_actions", clip_actions)
        self.action_space = self._action_space(env.single_action_space)
        self._gives_copies = getattr(env, "gives_copies", False)
        self.next_seed: int | None = None
        """For the next reset of every row."""
        self._obs: Observations | None = None

    def _action_space(self, own: Any) -> Any:
        """What the learner may give: indices from zero, or what is within both sets of bounds."""
        if self.actions.choices:
            if self.clip is not None:
                raise InputError(f"clip_actions: cannot clip the actions of {own}")
            return spaces.MultiDiscrete(own.nvec) if own.shape else spaces.Discrete(own.n)
        low, high = (bound.astype(np.float32) for bound in (own.low, own.high))
        if self.clip is not None:
            low, high = low.clip(-self.clip, None), high.clip(None, self.clip)
            if (low > high).any():
                raise InputError(f"clip_actions: ±{self.clip} leaves nothing of {own}")
        return spaces.Box(low, high)

    def copy(self, tree: Any) -> Any:
        """A copy of a tensor, or of nested dicts of them, on the learner's device."""
        if isinstance(tree, dict):
            return {key: self.copy(value) for key, value in tree.items()}
        return tree.clone() if tree.device == self.device else tree.to(self.device)

    def take(self, tree: Any) -> Any:
        """As `copy`, for a part of the last step that is handed on only once."""
        return tree if self._gives_copies and self.device == self.sim_device else self.copy(tree)

    def step(self, action: Tensor) -> Outcome:
        env = self.env
        action = action.detach() if action.requires_grad else action
        if action.device != self.sim_device:
            action = moved(action, self.sim_device)
        if self.clip is not None:
            action = action.clamp(-self.clip, self.clip)
        obs, reward, terminated, truncated, extras = env.step(self.actions.shaped(action))
        if "final_obs" not in extras:
            raise InputError(f'a step of {env!r} gave no extras["final_obs"]')
        self._obs, ended = obs, terminated.logical_or(truncated)
        time_out = ended.logical_xor(ended if env.is_finite_horizon else terminated)
        self._ended, final_obs = ended, extras["final_obs"]
        if self.device == self.sim_device:
            return Outcome(obs, final_obs, self.take(reward), ended, time_out, extras)
        parts = dict(enumerate((obs, final_obs, reward, ended, time_out)))
        obs, final_obs, reward, ended, time_out = sent(parts, self.device).values()
        return Outcome(obs, final_obs, reward, ended, time_out, extras)

    def reset(self, rows: Rows | None = None) -> Observations:
        if rows is None:
            seed, self.next_seed = self.next_seed, None
            self._obs = self.env.reset(seed=seed)[0]
        else:
            self._obs = self.env.reset(env_ids=rows)[0]
        return self._obs

    def observations(self) -> Observations:
        if hasattr(self.env, "get_observations"):
            return self.env.get_observations()
        return self._obs or self.reset()

    def episode_lines(self, step: Outcome) -> tuple[list[str], Any]:
        """The terms' names, and a line of figures for each: one per episode that `step` ended."""
        if hasattr(self.env, "statistics"):
            ended = step.ended if self.device == self.sim_device else self._ended
            rows = ended.numpy().nonzero()[0] if ended.is_cpu else ended.nonzero()[:, 0]
            if len(rows):
                return self.env.statistics.just_ended(rows)
        return [], np.zeros((0, 0))

    def episodes(self, step: Outcome) -> dict[str, Tensor]:
        """`episode_lines` as tensors by name. Empty if `step` ended no episode."""
        names, lines = self.episode_lines(step)
        return dict(zip(names, torch.as_tensor(lines).unbind(), strict=True)) if names else {}


def check_limit(name: str, limit: float | None) -> float | None:
    """`limit`, or None if it limits nothing."""
    if limit is not None and not limit > 0:
        raise InputError(f"{name}: must be above 0, not {limit}")
    return None if limit is None or limit == math.inf else float(limit)


def is_unbounded(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and not space.is_bounded()


class Adapter:
    """What every adapter forwards to its env."""

    link: Link

    @property
    def env(self) -> Env:
        return self.link.env

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    @property
    def render_mode(self) -> str | None:
        return getattr(self.env, "render_mode", None)

    def seed(self, seed: int | None = None) -> Any:
        """Seed the env at the next reset and, if it can be, now: some libraries never reset."""
        if seed is not None and hasattr(self.env, "reseed"):
            self.env.reseed(seed)
        self.link.next_seed = seed
        return seed

    def close(self) -> None:
        self.env.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.env!r}>"
