"""An env as RL Games' `IVecEnv`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from rl_games.common import env_configurations, vecenv
from rl_games.common.ivecenv import IVecEnv
from torch import Tensor

from gaitway.env import Env, Observations
from gaitway.errors import InputError
from gaitway.rl.adapter import Adapter, Link, check_limit, is_unbounded
from gaitway.rl.layout import ActionLayout, Flatten
from gaitway.rows import maybe_any


class RlGamesVecEnvWrapper(Adapter, IVecEnv):
    """Gives the `policy` group as "obs" and the `critic` group as "states", on `rl_device`.

    `obs_groups` lists other groups for the two. Several, or one that is a dict, become one vector
    or, without `concate_obs_group`, stay a dict. RL Games' stock agents bootstrap time-outs from
    the wrong state: call `use_exact_time_outs` on the runner.
    """

    def __init__(
        self,
        env: Env,
        rl_device: str | torch.device | None = None,
        clip_obs: float = math.inf,
        clip_actions: float = math.inf,
        obs_groups: Mapping[str, Sequence[str]] | None = None,
        concate_obs_group: bool = True,
    ) -> None:
        self.link = link = Link(env, rl_device, clip_actions)
        self.num_envs, self.device = link.num_envs, link.sim_device
        self._clip = check_limit("clip_obs", clip_obs)
        usual = {"obs": ["policy"], "states": ["critic"] * ("critic" in link.groups.spaces)}
        self._groups = {key: list(names) for key, names in (obs_groups or usual).items() if names}
        for key in {"obs", *self._groups}:
            names = self._groups.get(key, [])
            if key not in usual or not names or set(names) - set(link.groups):
                raise InputError(
                    f'obs_groups: "obs" and "states" must list some of {list(link.groups)}, '
                    f"unlike {key}: {names}"
                )
        self._joins = concate_obs_group
        self._flatten: dict[str, Flatten] = {}
        found = {key: self._space_of(key, names) for key, names in self._groups.items()}
        self.observation_space, self.state_space = found["obs"], found.get("states")
        flat = ActionLayout(link.action_space)
        self.action_space = flat.space
        if flat.choices:
            several = spaces.Tuple([spaces.Discrete(count) for count in flat.choices])
            self.action_space = several if flat.shape else link.action_space

    @classmethod
    def from_agent_cfg(cls, env: Env, agent_cfg: Mapping[str, Any]) -> Self:
        """With the device, clips and groups of an RL Games config, as Isaac Lab's have them."""
        params = agent_cfg["params"]
        given = params.get("env", {})
        clip_obs, clip_actions = (
            given.get(f"clip_{x}", math.inf) for x in ("observations", "actions")
        )
        groups, joins = given.get("obs_groups"), given.get("concate_obs_groups", True)
        return cls(env, params["config"]["device"], clip_obs, clip_actions, groups, joins)

    def get_number_of_agents(self) -> int:
        return 1

    def get_env_info(self) -> dict[str, Any]:
        names = "observation_space", "action_space", "state_space"
        return {name: getattr(self, name) for name in names}

    def set_train_info(self, env_frames: int, algo: Any = None, *args: Any, **kwargs: Any) -> None:
        if getattr(algo, "clip_actions", False) and is_unbounded(self.action_space):
            raise InputError(
                "RL Games' clip_actions stretches actions to their bounds, and this env has none. "
                "Set clip_actions: false in its config, or give the wrapper a finite clip_actions"
            )

    def reset(self) -> dict[str, Tensor]:
        return self._observations(self.link.reset())

    def step(self, actions: Tensor) -> tuple[dict[str, Tensor], Tensor, Tensor, dict[str, Any]]:
        step = self.link.step(actions)
        infos: dict[str, Any] = step.extras | {"time_outs": step.time_out}
        infos["final_obs"] = self._observations(step.final_obs)
        # The observer joins the tensors of all steps before it averages, so episodes count alike.
        log = infos.pop("log", {})
        if maybe_any(step.ended) and step.ended.any():  # it needs the same keys every time
            infos["episode"] = log | self.link.episodes(step)
        return self._observations(step.obs), step.reward, step.ended, infos

    def _space_of(self, key: str, names: list[str]) -> spaces.Space[Any]:
        parts = spaces.Dict([(name, self.link.groups[name]) for name in names])
        if not self._joins:
            if not all(isinstance(part, spaces.Box) for part in parts.values()):
                raise InputError(f"concate_obs_group: false needs groups that are tensors: {parts}")
            return spaces.Dict([(name, self._clipped(part)) for name, part in parts.items()])
        if len(names) == 1 and isinstance(parts[names[0]], spaces.Box):
            return self._clipped(parts[names[0]])
        self._flatten[key] = Flatten(parts, "observations")
        return self._clipped(self._flatten[key].space)

    def _observations(self, obs: Observations) -> dict[str, Any]:
        if not self._joins:
            return {
                key: {name: self._given(obs[name]) for name in names}
                for key, names in self._groups.items()
            }
        return {
            key: self._given(self._flatten[key](obs) if key in self._flatten else obs[names[0]])
            for key, names in self._groups.items()
        }

    def _given(self, values: Tensor) -> Tensor:
        if self._clip is None or not values.is_floating_point():
            return self.link.copy(values)
        return values.clamp(-self._clip, self._clip).to(self.link.device)

    def _clipped(self, space: Any) -> spaces.Box:
        if self._clip is None or space.dtype.kind != "f":
            return space
        low, high = (bound.clip(-self._clip, self._clip) for bound in (space.low, space.high))
        return spaces.Box(low, high, dtype=np.float32)


def RlGamesGpuEnv(config_name: str, num_actors: int, **kwargs: Any) -> RlGamesVecEnvWrapper:
    """For `vecenv.register`: the wrapper that the "env_creator" of `config_name` gives."""
    env = env_configurations.configurations[config_name]["env_creator"](**kwargs)
    if num_actors != env.num_envs:
        raise InputError(f"num_actors: is {num_actors}, and there are {env.num_envs} envs")
    return env


def register_rl_games_env(env: RlGamesVecEnvWrapper, name: str = "rlgpu") -> None:
    """Make `env` the one that a config gets with `env_name: rlgpu`."""
    vecenv.register("gaitway", RlGamesGpuEnv)
    env_configurations.register(name, {"vecenv_type": "gaitway", "env_creator": lambda **_: env})
