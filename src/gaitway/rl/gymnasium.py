"""An env as Gymnasium's `VectorEnv`."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

from gaitway.config import suggest
from gaitway.env import Env, Observations
from gaitway.env.tree import tree_map
from gaitway.errors import InputError
from gaitway.rl.adapter import Link, Outcome

_Infos = dict[str, Any]


class GymVectorEnv(VectorEnv[Any, Any, np.ndarray]):
    """NumPy arrays, with same-step autoreset as `SyncVectorEnv` has it.

    One of `groups` is the observation as it is, and several are a dict.
    """

    def __init__(self, env: Env, groups: str | Sequence[str] = ("policy",)) -> None:
        self.env, self.link = env, Link(env, "cpu")
        self._groups = [groups] if isinstance(groups, str) else list(groups)
        known = self.link.groups.spaces
        for name in self._groups or [""]:
            if name not in known:
                raise InputError(f'groups: there is no "{name}". {suggest(name, known, "groups")}')
        self.num_envs, self.render_mode = env.num_envs, getattr(env, "render_mode", None)
        chosen = self._chosen(known)
        self.single_observation_space = (
            spaces.Dict(list(chosen.items())) if len(self._groups) > 1 else chosen
        )
        self.single_action_space = self.link.action_space
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.metadata = {
            "autoreset_mode": AutoresetMode.SAME_STEP,
            "render_modes": [self.render_mode] if self.render_mode else [],
        }
        if hasattr(env, "step_dt"):
            self.metadata["render_fps"] = round(1 / env.step_dt)

    @cached_property
    def observation_space(self) -> spaces.Space[Any]:  # type: ignore[override]
        """Made on first use, since its bounds are four times the size of a batch of images."""
        return batch_space(self.single_observation_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, _Infos]:
        """`options["reset_mask"]` chooses rows. It stays in `options`, where wrappers look next."""
        if seed is not None:
            if not isinstance(seed, int | np.integer) or seed < 0:
                raise InputError(f"seed: must be one whole number from 0 for all envs, not {seed}")
            seed = int(seed)
        rows = self._rows_to_reset(options or {})
        super().reset(seed=seed)
        return self._arrays(self.env.reset(seed=seed, **rows)[0]), {}

    def _rows_to_reset(self, options: dict[str, Any]) -> dict[str, Tensor]:
        for name in options.keys() - {"reset_mask"}:
            raise InputError(f'options: there is no "{name}". The only one is reset_mask')
        if not options:
            return {}
        mask = np.asarray(options["reset_mask"])
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(
                f"options.reset_mask: must be {self.num_envs} booleans, "
                f"and is {mask.dtype} of shape {mask.shape}"
            )
        return {"env_ids": torch.as_tensor(mask.nonzero()[0], device=self.link.sim_device)}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, _Infos]:
        if not isinstance(actions, Tensor):
            actions = torch.from_numpy(np.array(actions, self.single_action_space.dtype))
        if actions.shape != self.action_space.shape:
            raise InputError(
                f"actions: has shape {tuple(actions.shape)}, not {self.action_space.shape}"
            )
        step = self.link.step(actions)
        ended, truncated = step.ended.numpy(), step.time_out.numpy()
        reward = step.reward.numpy().astype(np.float64)
        return self._arrays(step.obs), reward, ended ^ truncated, truncated, self._infos(step)

    def _infos(self, step: Outcome) -> _Infos:
        """The extras of running rows, with those of ended rows under "final_info"."""
        ended = step.ended.numpy()
        extras = self._by_row({k: v for k, v in step.extras.items() if k != "final_obs"})
        infos = {} if ended.all() else _masked(extras, ~ended)
        if not ended.any():
            return infos
        rows = ended.nonzero()[0]
        names, lines = self.link.episode_lines(step)
        if names:
            terms = np.zeros((len(names), self.num_envs), np.float32)
            terms[:, rows] = torch.as_tensor(lines).cpu().numpy()
            extras["episode_terms"] = dict(zip(names, terms, strict=True))
        finals = tree_map(lambda x: x.numpy()[rows], self._chosen(step.final_obs))
        final_obs = np.full(self.num_envs, None)
        final_obs[rows] = np.fromiter(_each_row(finals), object, len(rows))
        infos |= {"final_obs": final_obs, "_final_obs": ended.copy()}
        return infos | _masked({"final_info": extras}, ended)

    def _by_row(self, extras: _Infos) -> _Infos:
        """Those of `extras` that have a value for each row, as arrays."""
        found: _Infos = {}
        for name, value in extras.items():
            if isinstance(value, Tensor) and value.shape[:1] == (self.num_envs,):
                found[name] = value.numpy(force=True)
            elif isinstance(value, dict) and (inner := self._by_row(value)):
                found[name] = inner
        return found

    def _chosen(self, obs: Observations) -> Any:
        groups = self._groups
        return obs[groups[0]] if len(groups) == 1 else {name: obs[name] for name in groups}

    def _arrays(self, obs: Observations) -> Any:
        return tree_map(Tensor.numpy, self.link.copy(self._chosen(obs)))

    def render(self) -> Any:
        """A frame for each env. One picture of the whole scene stands for each."""
        picture = self.env.render() if self.render_mode else None
        if picture is None:
            return None
        frames = np.array(picture.cpu().numpy() if isinstance(picture, Tensor) else picture)
        return tuple(frames) if frames.ndim == 4 else (frames,) * self.num_envs

    def close_extras(self, **_: Any) -> None:
        self.env.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.env!r}>"


def _masked(values: _Infos, mask: np.ndarray) -> _Infos:
    """Gymnasium's infos: copies that are zero outside `mask`, each with the mask under `_name`."""
    infos: _Infos = {}
    for name, value in values.items():
        if isinstance(value, dict):
            infos[name] = _masked(value, mask)
        else:
            infos[name] = np.zeros(value.shape, value.dtype)
            np.copyto(infos[name].T, value.T, where=mask)
        infos[f"_{name}"] = mask.copy()
    return infos


def _each_row(tree: Any) -> Iterable[Any]:
    if not isinstance(tree, dict):
        return tree
    rows = zip(*map(_each_row, tree.values()), strict=True)
    return (dict(zip(tree, row, strict=True)) for row in rows)
