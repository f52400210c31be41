"""ManiSkill's envs."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import mani_skill.envs  # noqa: F401 (it fills the registry)
import numpy as np
import torch
from mani_skill.envs.sapien_env import BaseEnv
from mani_skill.utils.gym_utils import find_max_episode_steps_value
from mani_skill.utils.registration import REGISTERED_ENVS
from mani_skill.vector.wrappers.gymnasium import ManiSkillVectorEnv
from torch import Tensor

from gaitway.env import Observations
from gaitway.env.devices import find_device, seeded_torch
from gaitway.env.tree import concatenate, space_of, tree_map
from gaitway.errors import InputError
from gaitway.sources.base import Advance, Registered, SourceEnv
from gaitway.sources.settings import keywords, require_known, trying


class ManiSkillEnv(SourceEnv):
    """One batched env on a GPU or, since ManiSkill's CPU back end has one row, several in turn.

    The observation is the `policy` group. `extras["success"]` is the task's flag before any reset,
    and its last value in an episode is the metric `success`.
    """

    metric_names = ("success",)
    can_reset_alike = True

    def __init__(
        self,
        envs: Sequence[Any],
        seed: int | None = None,
        ignore_terminations: bool = False,
        clip_actions: float | None = None,
    ) -> None:
        self.inner, self._envs, bare = envs[0], envs, envs[0].unwrapped
        self._rows, self._ignores = bare.num_envs, ignore_terminations
        self.num_envs, self.device = (
            len(envs) * self._rows,
            torch.empty(0, device=bare.device).device,
        )
        self.step_dt = float(bare.control_timestep)
        self.max_episode_length = find_max_episode_steps_value(envs[0])
        if not self.max_episode_length:
            raise InputError("env.max_episode_steps: the task has no time limit, so give one")
        if self._rows > 1 and bare.reconfiguration_freq:
            raise InputError("env.reconfiguration_freq: must be 0, for envs to reset one by one")
        self._draws = [np.random.default_rng() for _ in envs]
        self._seen = [env.reset()[0] for env in envs]
        observations = {"policy": space_of(concatenate(self._seen[:1]))}
        self.open(observations, bare.single_action_space, seed=seed, clip_actions=clip_actions)

    def advance(self, action: Tensor) -> Advance:
        parts = zip(self._envs, action.split(self._rows), strict=True)
        seen, *outcome, infos = zip(*(env.step(part) for env, part in parts), strict=True)
        self._seen = list(seen)
        reward, terminated, truncated = (torch.cat(column) for column in outcome)
        never = torch.zeros_like(terminated)
        success = torch.cat([info["success"] for info in infos]) if "success" in infos[0] else never
        final = {"policy": concatenate(seen)}
        return Advance(final, reward, never if self._ignores else terminated, truncated, [success])

    def restart(self, mask: Tensor | None, seed: int | None) -> Observations:
        masks = [None] * len(self._envs) if mask is None else mask.split(self._rows)
        if seed is not None:
            self._draws = [np.random.default_rng([seed, index]) for index in range(len(masks))]
        for index, (env, own) in enumerate(zip(self._envs, masks, strict=True)):
            if own is None or own.any():
                options = None if own is None or own.all() else {"env_idx": own.nonzero()[:, 0]}
                drawn = int(self._draws[index].integers(2**31))
                # Without a seed, a task that uses `torch.rand` draws from the process's generator.
                with seeded_torch(drawn, self.device):
                    given = None if seed is None else drawn
                    self._seen[index] = env.reset(seed=given, options=options)[0]
        return {"policy": concatenate(self._seen)}

    def reset_alike(self, source: Tensor) -> None:
        """Through the task's `get_state_dict`, so whatever that leaves out is not copied."""
        self.reset()
        with torch.inference_mode():
            state = concatenate([env.unwrapped.get_state_dict() for env in self._envs])
            for index, rows in enumerate(source.to(self.device).split(self._rows)):
                bare = self._envs[index].unwrapped
                bare.set_state_dict(tree_map(lambda values, rows=rows: values[rows], state))  # type: ignore[misc]
                self._seen[index] = bare.get_obs()
        self.begin_with({"policy": concatenate(self._seen)})

    def shut_down(self) -> None:
        for env in self._envs:
            env.close()


def wrap(env: Any) -> SourceEnv:
    if isinstance(env, ManiSkillVectorEnv):
        return ManiSkillEnv([env._env], ignore_terminations=env.ignore_terminations)
    if not isinstance(env.unwrapped, BaseEnv):
        raise InputError(f"a {type(env).__name__} is not one of ManiSkill's envs")
    return ManiSkillEnv([env])


def make(
    num_envs: int,
    device: str | torch.device,
    seed: int,
    *,
    id: str,
    env: dict[str, Any] | None = None,
    ignore_terminations: bool = False,
    clip_actions: float | None = None,
) -> SourceEnv:
    """`env` has the keywords of `gymnasium.make`, such as `obs_mode` and `control_mode`."""
    require_known(id, REGISTERED_ENVS, "ManiSkill")
    settings, device = keywords(env or {}), find_device(device)
    for name in settings.keys() & {"num_envs", "sim_backend"}:
        raise InputError(
            f"env.{name}: cannot be given: it follows from --num-envs and --sim-device"
        )
    copies, rows = (num_envs, 1) if device.type == "cpu" else (1, num_envs)
    settings |= {
        "num_envs": rows,
        "sim_backend": "physx_cpu" if device.type == "cpu" else f"physx_{device}",
    }
    with trying(id, env):
        envs = [gymnasium.make(id, **settings) for _ in range(copies)]
        return ManiSkillEnv(envs, seed, ignore_terminations, clip_actions)


def registered(id: str, library: str, algo: str, **settings: Any) -> Registered:
    require_known(id, REGISTERED_ENVS, "ManiSkill")
    return Registered()
