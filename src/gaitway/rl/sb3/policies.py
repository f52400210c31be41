"""Policies whose critic sees the `critic` group, and whose actor does not.

They go with `Sb3VecEnvWrapper(env, groups=("policy", "critic"))`.
"""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import MultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, MlpExtractor
from stable_baselines3.sac.policies import MultiInputPolicy
from torch import Tensor

from gaitway.errors import InputError


class _Group(BaseFeaturesExtractor):
    """One group's parts, end to end."""

    def __init__(self, space: Any, group: str) -> None:
        keys = [key for key in getattr(space, "spaces", ()) if key.partition(".")[0] == group]
        if not keys:
            raise InputError('this policy needs Sb3VecEnvWrapper(env, groups=("policy", "critic"))')
        super().__init__(space, sum(spaces.flatdim(space[key]) for key in keys))
        self._keys = keys

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        return torch.cat([observations[key].flatten(1) for key in self._keys], 1)


class AsymmetricPolicy(MultiInputActorCriticPolicy):
    """For PPO and A2C."""

    def _build_mlp_extractor(self) -> None:
        self.share_features_extractor = False
        groups = [_Group(self.observation_space, group) for group in ("policy", "critic")]
        self.pi_features_extractor, self.vf_features_extractor = groups
        self.mlp_extractor, critic = (
            MlpExtractor(group.features_dim, self.net_arch, self.activation_fn, self.device)
            for group in groups
        )
        self.mlp_extractor.value_net = critic.value_net
        self.mlp_extractor.latent_dim_vf = critic.latent_dim_vf


class AsymmetricSACPolicy(MultiInputPolicy):
    """For SAC."""

    def make_actor(self, features_extractor: Any = None) -> Any:
        return super().make_actor(_Group(self.observation_space, "policy"))

    def make_critic(self, features_extractor: Any = None) -> Any:
        return super().make_critic(_Group(self.observation_space, "critic"))
