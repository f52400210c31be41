"""An env as RSL-RL's `VecEnv`."""

from typing import Any

import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from rsl_rl.env import VecEnv
from tensordict import TensorDict
from torch import Tensor

from gaitway.env import Env, Observations
from gaitway.errors import InputError
from gaitway.rl.adapter import Adapter, Link
from gaitway.rl.layout import pick, space_leaves
from gaitway.rl.tensordicts import unchecked


class RslRlVecEnvWrapper(Adapter, VecEnv):
    """Resets `env`, since RSL-RL never does. Tensors are on `device`, the env's by default.

    RSL-RL cannot take nested groups, so the part `camera` of the group `policy` is the group
    "policy.camera". Its stock PPO bootstraps time-outs from the wrong state: use `ExactPPO`.
    """

    def __init__(
        self, env: Env, clip_actions: float | None = None, device: str | torch.device | None = None
    ) -> None:
        self.link = link = Link(env, device, clip_actions, needs=["max_episode_length"])
        env = link.env
        if link.actions.choices:
            raise InputError(f"RSL-RL has only continuous actions, and not {link.action_space}")
        self.clip_actions, self.num_envs, self.device = clip_actions, link.num_envs, link.device
        self.num_actions, self.max_episode_length = link.actions.width, env.max_episode_length
        self.cfg = getattr(env, "cfg", {})
        parts = list(space_leaves(link.groups))
        self._paths = {".".join(path): path for path, _ in parts}
        self._rows = torch.Size([self.num_envs])
        self.single_observation_space = spaces.Dict([(".".join(path), x) for path, x in parts])
        self.single_action_space = link.action_space
        self.reset()

    @property
    def observation_space(self) -> spaces.Space[Any]:
        return batch_space(self.single_observation_space, self.num_envs)

    @property
    def action_space(self) -> spaces.Space[Any]:
        return batch_space(self.single_action_space, self.num_envs)

    @property
    def episode_length_buf(self) -> Tensor:
        owner = self.env if hasattr(self.env, "episode_length_buf") else self.unwrapped
        return owner.episode_length_buf

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: Tensor) -> None:
        self.episode_length_buf.copy_(lengths)

    def seed(self, seed: int | None = None) -> int | None:
        """Start every episode anew from `seed`. The next reset does so again."""
        self.env.reset(seed=seed)
        return super().seed(seed)

    def reset(self) -> tuple[TensorDict, dict[str, Any]]:
        return self._groups(self.link.reset()), {}

    def get_observations(self) -> TensorDict:
        return self._groups(self.link.observations())

    def step(self, actions: Tensor) -> tuple[TensorDict, Tensor, Tensor, dict[str, Any]]:
        step = self.link.step(actions)
        extras: dict[str, Any] = step.extras | {
            "time_outs": step.time_out,
            "final_obs": self._groups(step.final_obs),
        }
        # The logger joins the tensors of all steps before it averages, so episodes count alike.
        if log := extras.pop("log", {}) | self.link.episodes(step):
            extras["log"] = log
        return self._groups(step.obs), step.reward, step.ended.long(), extras

    def _groups(self, obs: Observations) -> TensorDict:
        copies = {name: self.link.copy(pick(obs, path)) for name, path in self._paths.items()}
        return unchecked(copies, self._rows, self.device)
