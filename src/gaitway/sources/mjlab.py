"""mjlab's envs."""

import dataclasses
import sys
from contextlib import redirect_stdout
from typing import Any

import mjlab.tasks  # noqa: F401 (it fills the registry)
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.tasks import registry
from torch import Tensor

from gaitway.env import Observations
from gaitway.env.devices import find_device
from gaitway.errors import InputError
from gaitway.sources.base import Advance, Groups, Registered, SourceEnv, with_policy
from gaitway.sources.managed import DECIDED, ManagedEnv
from gaitway.sources.settings import lay_onto, require_known, trying


class MjlabEnv(ManagedEnv):
    """It turns the env's own resets off, so that a step gives the final observation."""

    def __init__(
        self,
        env: Any,
        seed: int | None = None,
        groups: Groups | None = None,
        clip_actions: float | None = None,
    ) -> None:
        super().__init__(env)
        bare = self.unwrapped
        bare.cfg.auto_reset = False
        theirs = bare.single_observation_space.spaces
        self.open(
            theirs,
            bare.single_action_space,
            seed=seed,
            groups=groups or with_policy(list(theirs)),
            clip_actions=clip_actions,
            lengths=bare.episode_length_buf,
        )

    def advance(self, action: Tensor) -> Advance:
        obs, reward, terminated, truncated, extras = self.inner.step(action)
        self._step_log = dict(extras.get("log", {}))
        return Advance(obs, reward, terminated, truncated)

    def after_ends(self, ended: Tensor) -> Observations:
        rows = ended.nonzero()[:, 0]
        if not len(rows):
            self.logged = {}
            return self.unwrapped.obs_buf
        obs, extras = self.inner.reset(env_ids=rows)
        self.note_log(self._step_log | extras["log"])
        return obs

    def restart(self, mask: Tensor | None, seed: int | None) -> Observations:
        rows = None if mask is None else mask.nonzero()[:, 0]
        with redirect_stdout(sys.stderr):
            return self.inner.reset(seed=seed and seed % 2**32, env_ids=rows)[0]


def wrap(env: Any) -> SourceEnv:
    if not isinstance(env.unwrapped, ManagerBasedRlEnv):
        raise InputError(f"a {type(env).__name__} is not one of mjlab's RL envs")
    return MjlabEnv(env)


def make(
    num_envs: int,
    device: str | torch.device,
    seed: int,
    *,
    id: str,
    env: dict[str, Any] | None = None,
    groups: dict[str, tuple[str, ...]] | None = None,
    clip_actions: float | None = None,
) -> SourceEnv:
    """`env` has paths into the task's `ManagerBasedRlEnvCfg`."""
    require_known(id, registry.list_tasks(), "mjlab")
    cfg = registry.load_env_cfg(id)
    lay_onto(cfg, env or {}, DECIDED | {"auto_reset": "gaitway resets ended envs itself"})
    cfg.scene.num_envs, cfg.seed = num_envs, seed % 2**32
    with redirect_stdout(sys.stderr), trying(id, env):
        return MjlabEnv(
            ManagerBasedRlEnv(cfg, str(find_device(device))), seed, groups, clip_actions
        )


def registered(id: str, library: str, algo: str, **settings: Any) -> Registered:
    require_known(id, registry.list_tasks(), "mjlab")
    num_envs = registry.load_env_cfg(id).scene.num_envs
    config = dataclasses.asdict(registry.load_rl_cfg(id))
    return Registered("rsl_rl", config, num_envs if num_envs > 1 else None)
