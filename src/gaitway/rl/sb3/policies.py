"""Policies whose critic sees the `critic` group, and whose actor does not.

They go with `Sb3VecEnvWrapper(env, groups=("policy", "critic"))`. The trainer's features
extractor for images is here too.
"""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import MultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, MlpExtractor
from stable_baselines3.sac.policies import MultiInputPolicy
from torch import Tensor, nn

from gaitway.errors import InputError
from gaitway.rl.frame import Frame
from gaitway.rl.networks import Encoder


class ImageFeatures(BaseFeaturesExtractor):
    """The CNN of `agent.cnn`, on the parts of a group's row. SB3's own has fixed layers."""

    def __init__(self, space: spaces.Dict, frame: Frame, activation: str) -> None:
        group = "critic" if all(key.startswith("critic") for key in space) else "policy"
        super().__init__(space, frame.layouts[group].features)
        layout, self._keys = frame.with_images.get(group), list(space)
        self.encoder = Encoder(layout, activation) if layout else nn.Identity()

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        return self.encoder(torch.cat([observations[key] for key in self._keys], 1))


class _Group(BaseFeaturesExtractor):
    """The policy's kind of features extractor, on the parts of one group."""

    def __init__(self, policy: Any, group: str) -> None:
        parts = getattr(policy.observation_space, "spaces", {})
        space = spaces.Dict([item for item in parts.items() if item[0].partition(".")[0] == group])
        if not space:
            raise InputError('this policy needs Sb3VecEnvWrapper(env, groups=("policy", "critic"))')
        inner = policy.features_extractor_class(space, **policy.features_extractor_kwargs)
        super().__init__(space, inner.features_dim)
        self.inner, self._keys = inner, list(space)

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        return self.inner({key: observations[key] for key in self._keys})


class AsymmetricPolicy(MultiInputActorCriticPolicy):
    """For PPO and A2C."""

    def _build_mlp_extractor(self) -> None:
        self.share_features_extractor = False
        groups = [_Group(self, group) for group in ("policy", "critic")]
        self.pi_features_extractor, self.vf_features_extractor = groups
        self.features_extractor = self.pi_features_extractor
        self.mlp_extractor, critic = (
            MlpExtractor(group.features_dim, self.net_arch, self.activation_fn, self.device)
            for group in groups
        )
        self.mlp_extractor.value_net = critic.value_net
        self.mlp_extractor.latent_dim_vf = critic.latent_dim_vf


class AsymmetricSACPolicy(MultiInputPolicy):
    """For SAC."""

    def make_actor(self, features_extractor: Any = None) -> Any:
        return super().make_actor(_Group(self, "policy"))

    def make_critic(self, features_extractor: Any = None) -> Any:
        return super().make_critic(_Group(self, "critic"))
