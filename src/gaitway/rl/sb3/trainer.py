"""Stable-Baselines3's PPO and SAC behind `Trainer`."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn

from gaitway.config import at
from gaitway.env import Observations
from gaitway.errors import InputError
from gaitway.rl.networks import ACTIVATIONS, Encoder
from gaitway.rl.outside import OutsideTrainer, under
from gaitway.rl.policy import Likeliest, Policy, Squash, Standardize
from gaitway.rl.sb3.adapter import Sb3VecEnvWrapper
from gaitway.rl.sb3.config import process_sb3_cfg
from gaitway.rl.sb3.policies import AsymmetricPolicy, AsymmetricSACPolicy, ImageFeatures

_EPSILON = 1e-4
_TAGS = {
    "train/policy_gradient_loss": "loss/policy",
    "train/value_loss": "loss/value",
    "train/actor_loss": "loss/actor",
    "train/critic_loss": "loss/critic",
    "train/approx_kl": "policy/kl",
    "train/std": "policy/std",
    "train/ent_coef": "policy/temperature",
    "train/learning_rate": "policy/learning_rate",
}


class _Sb3(OutsideTrainer):
    library, title = "sb3", "Stable-Baselines3"
    model: Any
    decided: ClassVar[dict[str, str]] = {
        "n_steps": "it is agent.horizon",
        "n_timesteps": "it follows from agent.iterations",
        "normalize_input": "it is agent.normalize",
        "policy": "it follows from the task's observation groups",
        "seed": "it is --seed",
        "device": "it is --rl-device",
        "tensorboard_log": "gaitway keeps the run's files",
    }

    @abstractmethod
    def translate(self) -> dict[str, Any]: ...

    def arrange(self, group: str, rows: Tensor) -> Observations:
        """In two parts, so that the normaliser can leave the images alone."""
        layout = self.frame.with_images[group]
        parts = rows[:, : layout.pixels], *layout.vectors(rows)
        return {group: dict(zip(("pixels", "vector"), parts, strict=False))}

    def build_learner(self) -> None:
        agent, frame = self.agent, self.frame
        self.adapter = Sb3VecEnvWrapper(self.view, groups=list(frame.layouts))
        parts = getattr(self.adapter.observation_space, "spaces", None)
        keys = parts and [key for key in parts if not key.endswith("pixels")]
        # With no clip, since SAC takes a final observation back through the normaliser.
        self.vec_env = VecNormalize(
            self.adapter,
            norm_obs=agent.normalize,
            norm_obs_keys=keys,
            norm_reward=False,
            clip_obs=math.inf,
            epsilon=_EPSILON,
        )
        layers = {"net_arch": list(agent.hidden), "activation_fn": ACTIVATIONS[agent.activation]}
        translated: dict[str, Any] = self.translate() | {
            "gamma": agent.gamma,
            "learning_rate": agent.learning_rate,
        }
        translated["policy_kwargs"] = layers | translated.get("policy_kwargs", {})
        if "n_minibatches" in agent.sb3:
            translated.pop("batch_size")
        settings = self.settings(translated)
        with at("agent.sb3"):
            settings = process_sb3_cfg(settings, self.env.num_envs)
        settings["policy_kwargs"] = translated["policy_kwargs"] | settings["policy_kwargs"]
        if "features_extractor_class" in settings["policy_kwargs"]:
            raise InputError("agent.sb3.policy_kwargs.features_extractor_class: cannot be exported")
        kind, asymmetric = (SAC, AsymmetricSACPolicy) if self.is_sac else (PPO, AsymmetricPolicy)
        policy: Any = "MultiInputPolicy" if parts else "MlpPolicy"
        policy = asymmetric if frame.has_critic else policy
        if frame.with_images:
            settings["policy_kwargs"] = {"share_features_extractor": False} | settings[
                "policy_kwargs"
            ]
            settings["policy_kwargs"] |= {
                "features_extractor_class": ImageFeatures,
                "features_extractor_kwargs": {"frame": frame, "activation": agent.activation},
            }
        self.model = kind(policy, self.vec_env, device=self.device, **settings)
        self.model.set_logger(Logger(None, []))
        self.model._update_current_progress_remaining = self._note_progress
        self.saved = under("model", "policy", "num_timesteps", "_n_updates")
        self.moments: dict[str, Any] = {}
        if agent.normalize:
            moments: Any = self.vec_env.obs_rms
            for key, part in moments.items() if parts else [("policy", moments)]:
                self.moments["critic" if key.startswith("critic") else "policy"] = part
        for group, moments in self.moments.items():
            setattr(self, f"{group}_moments", moments)
            self.saved |= under(f"{group}_moments", "mean", "var", "count")

    def _note_progress(self, steps: int, total: int) -> None:
        """Schedules span the run, and not one call of `learn`."""
        whole = self.agent.iterations * self.samples
        self.model._current_progress_remaining = max(1 - steps / whole, 0.0)

    def learn(self) -> dict[str, float]:
        model = self.model
        # As its own reset would, but without counting these observations into the normaliser.
        model._last_original_obs = self.adapter.reset()
        model._last_obs = self.vec_env.normalize_obs(model._last_original_obs)
        model._last_episode_starts = np.zeros(self.env.num_envs, bool)
        model.action_space.seed(int(np.random.randint(2**31)))
        model.learn(self.samples, log_interval=None, reset_num_timesteps=False)
        logged = model.logger.name_to_value
        return {tag: float(logged[name]) for name, tag in _TAGS.items() if name in logged}

    def first_layers(self, extractor: nn.Module) -> list[nn.Module]:
        """The actor's normaliser and its CNN, where it has them."""
        layers: list[nn.Module] = [x for x in extractor.modules() if isinstance(x, Encoder)]
        if moments := self.moments.get("policy"):
            deviation, pixels = np.sqrt(moments.var + _EPSILON), self.frame.policy.pixels
            layers.insert(0, Standardize(moments.mean, deviation, pixels=pixels))
        return layers


class Sb3PPO(_Sb3):
    def translate(self) -> dict[str, Any]:
        agent = self.agent
        return {
            "n_steps": agent.horizon,
            "batch_size": math.ceil(self.samples / agent.minibatches),
            "n_epochs": agent.epochs,
            "gae_lambda": agent.lam,
            "clip_range": agent.clip,
            "ent_coef": agent.entropy,
            "max_grad_norm": agent.max_grad_norm,
            "policy_kwargs": {"log_std_init": math.log(agent.initial_std)},
        }

    def build_learner(self) -> None:
        super().build_learner()
        if self.model.policy.squash_output and not self.adapter.link.action_space.is_bounded():
            raise InputError(
                "agent.sb3.policy_kwargs.squash_output: the task's actions have no bounds"
            )
        self.rate = self.agent.learning_rate
        if "learning_rate" not in self.agent.sb3:  # SB3 has no rate that follows the KL
            self.model.lr_schedule = lambda remaining: self.rate
        self.saved |= under("model", "policy.optimizer") | {"rate": "rate"}

    def learn(self) -> dict[str, float]:
        figures = super().learn()
        self.rate = self.adapted(self.rate, figures["policy/kl"])
        return figures

    def policy(self) -> Policy:
        policy, actions = self.model.policy, self.frame.actions
        layers = self.first_layers(policy.pi_features_extractor)
        layers += [policy.mlp_extractor.policy_net, policy.action_net]
        layers += [Likeliest(actions.choices)] if actions.choices else []
        layers += [Squash(actions.space)] if policy.squash_output else []
        return Policy(self.frame, nn.Sequential(*layers))


class Sb3SAC(_Sb3):
    is_sac = True
    decided: ClassVar[dict[str, str]] = _Sb3.decided | {
        "train_freq": "it updates after each step. Set agent.sac.updates",
        "replay_buffer_kwargs": "time-outs are always bootstrapped, exactly",
        "optimize_memory_usage": "it would lose final observations",
    }

    def translate(self) -> dict[str, Any]:
        sac = self.agent.sac
        return {
            "batch_size": sac.batch_size,
            "gradient_steps": sac.updates,
            "buffer_size": sac.buffer_size,
            "learning_starts": sac.warmup_steps * self.env.num_envs,
            "tau": sac.tau,
            "ent_coef": f"auto_{sac.temperature}",
        }

    def build_learner(self) -> None:
        super().build_learner()
        self.saved |= under("model", "actor.optimizer", "critic.optimizer")
        if self.model.ent_coef_optimizer:
            self.saved |= under("model", "log_ent_coef", "ent_coef_optimizer")
        columns = "observations", "next_observations", "actions", "rewards", "dones", "timeouts"
        self.saved |= under("model.replay_buffer", *columns, "pos", "full")

    def policy(self) -> Policy:
        actor, squash = self.model.actor, Squash(self.frame.actions.space)
        layers = *self.first_layers(actor.features_extractor), actor.latent_pi, actor.mu, squash
        return Policy(self.frame, nn.Sequential(*layers))
