"""An env as Stable-Baselines3's `VecEnv`."""

import sys
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices
from torch import Tensor

from gaitway.env import Env
from gaitway.errors import InputError
from gaitway.rl.adapter import Adapter, Link, Outcome, is_unbounded
from gaitway.rl.sb3.observations import Arrays

# SB3 insists on finite bounds. These clip nothing, and a learner that scales to them shows it.
_NO_BOUND = 1e30
_SCALED = 1e15


class Sb3VecEnvWrapper(Adapter, VecEnv):
    """NumPy in and out. SB3 bootstraps time-outs exactly from what this gives it.

    With `fast_variant`, only the infos of ended rows have anything in them. `action_bounds` are for
    an env whose actions have none, and `groups` are the observation groups to give.
    """

    render_mode = None

    def __init__(
        self,
        env: Env,
        fast_variant: bool = True,
        action_bounds: tuple[float, float] | None = None,
        groups: Sequence[str] = ("policy",),
    ) -> None:
        self.link = link = Link(env)
        self.fast_variant, self._arrays = fast_variant, Arrays(link.groups, groups)
        actions = link.action_space
        self._is_unbounded = is_unbounded(actions) and action_bounds is None
        if action_bounds and not is_unbounded(actions):
            raise InputError(f"action_bounds: are for an env that has none, unlike {actions}")
        if is_unbounded(actions):
            low, high = action_bounds or (-_NO_BOUND, _NO_BOUND)
            if not -np.inf < low < high < np.inf:
                raise InputError(
                    f"action_bounds: must be finite, low then high, not {action_bounds}"
                )
            actions = spaces.Box(
                np.nan_to_num(actions.low, neginf=low), np.nan_to_num(actions.high, posinf=high)
            )
        self._copies = not getattr(link.env, "gives_copies", False)
        self._dtype = np.int64 if link.actions.choices else np.float32
        self._returns, self._starts = np.zeros(link.num_envs), np.zeros(link.num_envs, np.int64)
        self._steps, self._blanks = 0, _Blanks(link.num_envs)
        VecEnv.__init__(self, link.num_envs, self._arrays.space, actions)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the env at the next reset. Its rows all draw differently from the one seed."""
        return [super().seed(VecEnv.seed(self, seed)[0])] * self.num_envs

    def reset(self) -> Any:
        self._forget(slice(None))
        return self._arrays.of(self.link.reset())

    def step_async(self, actions: Any) -> None:
        if not isinstance(actions, Tensor):
            actions = torch.from_numpy(np.require(actions, self._dtype, ["C", "W"]))
        if self._is_unbounded and actions.abs().max() > _SCALED:
            raise InputError(
                "this learner scales its actions to their bounds, and the env has none. "
                "Give them: Sb3VecEnvWrapper(env, action_bounds=(low, high))"
            )
        self._actions = actions

    def step_wait(self) -> Any:
        step = self.link.step(self._actions)
        rewards, dones = step.reward.cpu().numpy(), step.ended.cpu().numpy()
        self._returns += rewards
        self._steps += 1
        infos = self._blanks.take() if self.fast_variant else self._full_infos(step)
        rows = dones.nonzero()[0]
        if len(rows):
            self._report_ends(step, rows, infos)
        return self._arrays.of(step.obs, copy=self._copies), rewards, dones, infos

    def _full_infos(self, step: Outcome) -> list[dict[str, Any]]:
        shared, columns = {"TimeLimit.truncated": False}, {}
        for name, value in step.extras.items():
            if self._is_per_row(value):
                columns[name] = value.tolist() if value.dim() == 1 else value.cpu().numpy().copy()
            elif name != "final_obs":
                shared[name] = value
        infos = [shared.copy() for _ in range(self.num_envs)]
        for name, column in columns.items():
            for info, value in zip(infos, column, strict=True):
                info[name] = value
        return infos

    def _report_ends(self, step: Outcome, rows: np.ndarray, infos: list[dict[str, Any]]) -> None:
        returns, lengths = self._returns[rows].tolist(), (self._steps - self._starts[rows]).tolist()
        names, lines = self.link.episode_lines(step)
        terms = [dict(zip(names, line, strict=True)) for line in lines.T.tolist()] or [
            {} for _ in rows
        ]
        finals = self._arrays.of(step.final_obs, rows)
        if isinstance(finals, dict):
            finals = [
                dict(zip(finals, row, strict=True)) for row in zip(*finals.values(), strict=True)
            ]
        time_outs = step.time_out.cpu().numpy()[rows].tolist()
        columns = rows.tolist(), finals, time_outs, terms, returns, lengths
        for row, final, time_out, figures, earned, length in zip(*columns, strict=True):
            infos[row] = infos[row] | {
                "episode": {"r": earned, "l": length},
                "episode_terms": figures,
                "terminal_observation": final,
                "TimeLimit.truncated": time_out,
            }
        self._forget(rows)

    def _forget(self, rows: Any) -> None:
        self._returns[rows], self._starts[rows] = 0, self._steps

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Each env's row of a batched tensor, or else the attribute itself for each."""
        value = super().render_mode if attr_name == "render_mode" else getattr(self.env, attr_name)
        return self._spread(value, indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Write `value` into rows of a batched tensor, or set an attribute that all envs share."""
        current = getattr(self.env, attr_name, None)
        if self._is_per_row(current):
            assert current is not None
            current[list(self._get_indices(indices))] = torch.as_tensor(value).to(current)
        else:
            self._require_all(indices, f'the attribute "{attr_name}"')
            setattr(self.env, attr_name, value)

    def env_method(
        self,
        method_name: str,
        *method_args: Any,
        indices: VecEnvIndices = None,
        **method_kwargs: Any,
    ) -> list[Any]:
        """Call a method of the env once. Only `reset` can act on some rows and not others."""
        if method_name == "reset":
            rows = list(self._get_indices(indices))
            obs, _ = self.env.reset(
                method_args[0] if method_args else method_kwargs.get("seed"), rows
            )
            self._forget(rows)
            return [(self._arrays.of(obs, row), {}) for row in rows]
        self._require_all(indices, f'the method "{method_name}"')
        return self._spread(getattr(self.env, method_name)(*method_args, **method_kwargs), indices)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """True only of `Monitor`, whose "episode" infos this gives."""
        return self._spread(wrapper_class.__name__ == "Monitor", indices)

    def get_images(self) -> Sequence[np.ndarray | None]:
        """Each env's picture. An env that draws one scene gives that first, and nothing more."""
        if self.render_mode != "rgb_array":
            return [None] * self.num_envs
        pictures = np.array(torch.as_tensor(self.env.render()).cpu().numpy())
        return list(pictures) if pictures.ndim == 4 else [pictures]

    def _is_per_row(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value.shape[:1] == (self.num_envs,)

    def _spread(self, value: Any, indices: VecEnvIndices) -> list[Any]:
        rows = list(self._get_indices(indices))
        if self._is_per_row(value):
            return list(value.detach().cpu().numpy()[rows])
        return [value] * len(rows)

    def _require_all(self, indices: VecEnvIndices, what: str) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise InputError(
                f"indices: all {self.num_envs} envs share {what}, so it cannot be some"
            )


class _Blanks:
    """An empty dict for each env. Making them would be most of a step's cost, so those of an
    earlier step are given again, until something is found to write into them or to keep them.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._sets = deque(self._new() for _ in range(2))  # a caller holds the last step's
        self._unused = _most_references(self._sets[0])

    def take(self) -> list[dict[str, Any]]:
        if self._sets:
            self._sets.rotate()
            blanks = self._sets[0]
            if not any(blanks) and _most_references(blanks) == self._unused:
                return blanks.copy()
            self._sets.clear()
        return self._new()

    def _new(self) -> list[dict[str, Any]]:
        return [{} for _ in range(self._count)]


def _most_references(things: list[Any]) -> int:
    return max(map(sys.getrefcount, things))
