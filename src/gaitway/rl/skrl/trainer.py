"""skrl's agents behind `Trainer`."""

import logging
from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar

import numpy as np
import skrl
import torch
from skrl.memories.torch import RandomMemory
from skrl.resources.preprocessors.torch import RunningStandardScaler
from skrl.resources.schedulers.torch import KLAdaptiveLR
from torch import Tensor, nn
from torch.optim import lr_scheduler

from gaitway import ranks
from gaitway.config import suggest
from gaitway.errors import InputError
from gaitway.rl.moments import Moments
from gaitway.rl.outside import OutsideTrainer, under
from gaitway.rl.pixels import past_pixels
from gaitway.rl.policy import Policy, Standardize
from gaitway.rl.skrl import models
from gaitway.rl.skrl.adapter import SkrlVecEnvWrapper
from gaitway.rl.skrl.exact import ExactPPO, ExactSAC
from gaitway.rl.snapshot import InPlace

_SCHEDULERS = {"KLAdaptiveLR": KLAdaptiveLR} | {
    name: getattr(lr_scheduler, name)
    for name in ("ConstantLR", "CosineAnnealingLR", "ExponentialLR", "LinearLR", "StepLR")
}
_PREPROCESSORS = {"RunningStandardScaler": RunningStandardScaler}
_TAGS = {
    "Loss / Policy loss": "loss/policy",
    "Loss / Value loss": "loss/value",
    "Policy / Standard deviation": "policy/std",
}


class _VectorScaler(RunningStandardScaler):
    """Leaves the first `pixels` columns alone."""

    def __init__(self, size: Any, pixels: int, **settings: Any) -> None:
        super().__init__(size.shape[0] - pixels, **settings)
        self.pixels = pixels

    def forward(self, x: Tensor, **options: Any) -> Tensor:
        return past_pixels(partial(super().forward, **options), x, self.pixels)


class _Skrl(OutsideTrainer):
    library, title = "skrl", "skrl"
    tags = _TAGS
    """What skrl tracks, with the names to log it under."""
    decided: ClassVar[dict[str, str]] = {
        "rollouts": "it is agent.horizon",
        "time_limit_bootstrap": "time-outs are always bootstrapped, exactly",
        "experiment": "gaitway keeps the run's files",
        "models": "skrl runs it as code. Set agent.hidden and agent.activation",
        "rewards_shaper": "it is code. Set rewards_shaper_scale",
    }

    @abstractmethod
    def make_agent(self, where: dict[str, Any]) -> Any:
        """`where` has the three spaces and the device."""

    def build(self) -> None:
        # skrl sets these only as it is imported, when it also starts a group of its own, on NCCL.
        shared = skrl.config.torch
        shared._rank, shared._world_size = ranks.rank(), ranks.count()
        shared._is_distributed = ranks.count() > 1
        if ranks.count() > 1 and self.agent.skrl.get("kl_threshold"):
            raise InputError(
                "agent.skrl.kl_threshold: would end an epoch in one process and not in the others"
            )
        level = skrl.logger.level
        skrl.logger.setLevel(max(level, logging.WARNING))  # every process announces its broadcast
        try:
            super().build()
        finally:
            skrl.logger.setLevel(level)

    def normalizers(self) -> list[Moments]:
        parts = (x for x in vars(self).values() if isinstance(x, RunningStandardScaler))
        return [Moments(x, "running_mean", "running_variance", "current_count") for x in parts]

    def build_learner(self) -> None:
        self.adapter = adapter = SkrlVecEnvWrapper(self.view, self.device)
        names = "observation_space", "state_space", "action_space", "device"
        self.learner = self.make_agent({name: getattr(adapter, name) for name in names})
        self.learner.init()
        self.learner.enable_training_mode(True)
        self.saved = {}
        for name, part in self.learner.checkpoint_modules.items():
            setattr(self, f"part_{name}", part)
            self.saved[name] = f"part_{name}"

    def configuration(self, translated: dict[str, Any], **more_sizes: Any) -> dict[str, Any]:
        """The agent's `cfg`, with classes in place of their names."""
        agent, adapter = self.agent, self.adapter
        sizes = {
            "observation": adapter.observation_space,
            "state": adapter.state_space,
        } | more_sizes
        scaler = "RunningStandardScaler" if agent.normalize else None
        translated |= {f"{kind}_preprocessor": scaler for kind in sizes}
        translated |= {"discount_factor": agent.gamma, "learning_rate": agent.learning_rate}
        if "learning_rate_scheduler" in agent.skrl:
            translated.pop("learning_rate_scheduler_kwargs", None)
        cfg = self.settings(translated)
        for kind, size in sizes.items():
            key = f"{kind}_preprocessor"
            cfg[key] = None if size is None else _named(key, cfg[key], _PREPROCESSORS)
            cfg[f"{key}_kwargs"] = (cfg.get(f"{key}_kwargs") or {}) | {
                "size": size,
                "device": self.device,
            }
        for group, layout in self.frame.with_images.items():
            key = "observation_preprocessor" if group == "policy" else "state_preprocessor"
            cfg[key] = cfg[key] and _VectorScaler
            cfg[f"{key}_kwargs"]["pixels"] = layout.pixels
        key = "learning_rate_scheduler"
        cfg[key] = _named(key, cfg.get(key), _SCHEDULERS)
        if (scale := cfg.pop("rewards_shaper_scale", None)) is not None:
            scale = float(scale)
            cfg["rewards_shaper"] = lambda rewards, *_: rewards * scale
        return cfg | {"experiment": {"write_interval": 0, "checkpoint_interval": 0}}

    def learn(self) -> dict[str, float]:
        learner, adapter, horizon = self.learner, self.adapter, self.agent.horizon
        observations, states = adapter.reset()[0], adapter.state()
        for step in range(self.iteration * horizon, (self.iteration + 1) * horizon):
            clock = {"timestep": step, "timesteps": self.agent.iterations * horizon}
            with torch.no_grad():
                actions, _ = learner.act(observations, states, **clock)
                after, rewards, terminated, truncated, infos = adapter.step(actions)
                learner.record_transition(
                    observations=observations,
                    states=states,
                    actions=actions,
                    rewards=rewards,
                    next_observations=after,
                    next_states=adapter.state(),
                    terminated=terminated,
                    truncated=truncated,
                    infos=infos,
                    **clock,
                )
            learner.post_interaction(**clock)
            observations, states = after, adapter.state()
        tracked = learner.tracking_data
        figures = {
            tag: float(np.mean(tracked[key])) for key, tag in self.tags.items() if key in tracked
        }
        tracked.clear()
        return figures

    def policy(self) -> Policy:
        return Policy(self.frame, self.actor(self.learner.checkpoint_modules))

    def actor(self, parts: dict[str, Any]) -> nn.Module:
        """From observations to the likeliest action, given an agent's `checkpoint_modules`."""
        model, scaler = parts["policy"], parts.get("observation_preprocessor")
        layers = [model.network, model.likeliest]
        if scaler:
            deviation = scaler.running_variance.float().sqrt() + scaler.epsilon
            limit, pixels = scaler.clip_threshold, getattr(scaler, "pixels", 0)
            layers.insert(0, Standardize(scaler.running_mean, deviation, limit, pixels))
        return nn.Sequential(*layers)


class SkrlOnPolicy(_Skrl):
    def translated(self) -> dict[str, Any]:
        agent = self.agent
        translated: dict[str, Any] = {
            "rollouts": agent.horizon,
            "learning_epochs": agent.epochs,
            "mini_batches": agent.minibatches,
            "gae_lambda": agent.lam,
            "ratio_clip": agent.clip,
            "value_clip": 0.0,
            "value_loss_scale": 1.0,
            "entropy_loss_scale": agent.entropy,
            "grad_norm_clip": agent.max_grad_norm,
        }
        if agent.target_kl is not None:
            translated["learning_rate_scheduler"] = "KLAdaptiveLR"
            translated["learning_rate_scheduler_kwargs"] = {"kl_threshold": agent.target_kl / 2}
        if agent.skrl.get("mini_batches", 1) > self.samples:
            raise InputError(f"agent.skrl.mini_batches: is more than the {self.samples} samples")
        return translated

    def make_models(self, where: dict[str, Any]) -> dict[str, Any]:
        agent = self.agent
        policy = models.CategoricalPolicy if self.frame.actions.choices else models.GaussianPolicy
        actor, critic = (self.frame.with_images.get(x) for x in ("policy", self.frame.critic_group))
        return {
            "policy": policy(where, agent, actor),
            "value": models.Value(where, agent, layout=critic),
        }

    def make_memory(self) -> Any:
        return RandomMemory(
            memory_size=self.agent.horizon, num_envs=self.env.num_envs, device=self.device
        )


class SkrlPPO(SkrlOnPolicy):
    def make_agent(self, where: dict[str, Any]) -> Any:
        cfg = self.configuration(self.translated(), value=1)
        return ExactPPO(models=self.make_models(where), memory=self.make_memory(), cfg=cfg, **where)

    def build_learner(self) -> None:
        super().build_learner()
        self.saved |= under("learner", "scheduler")

    def learn(self) -> dict[str, float]:
        return super().learn() | {
            "policy/learning_rate": self.learner.optimizer.param_groups[0]["lr"]
        }


class SkrlSAC(_Skrl):
    is_sac = True

    def make_agent(self, where: dict[str, Any]) -> Any:
        agent, sac, rows = self.agent, self.agent.sac, self.env.num_envs
        translated = {
            "gradient_steps": sac.updates,
            "batch_size": sac.batch_size,
            "polyak": sac.tau,
            "learning_starts": sac.warmup_steps,
            "initial_entropy_value": sac.temperature,
        }
        names = "critic_1", "critic_2", "target_critic_1", "target_critic_2"
        critics = {
            name: models.Value(where, agent, of_action=True, layout=self.frame.critic)
            for name in names
        }
        # Without replacement, it would shuffle the whole buffer for every minibatch.
        memory = RandomMemory(
            memory_size=max(sac.buffer_size // rows, 1),
            num_envs=rows,
            device=self.device,
            replacement=True,
        )
        return ExactSAC(
            models={"policy": models.SquashedPolicy(where, agent, self.frame.policy)} | critics,
            memory=memory,
            cfg=self.configuration(translated),
            **where,
        )

    def build_learner(self) -> None:
        super().build_learner()
        self.replay = InPlace(self.learner.memory.tensors)
        self.saved |= {"replay": "replay"} | under("learner.memory", "memory_index", "filled")
        self.saved |= under(
            "learner", "policy_scheduler", "critic_scheduler", "_entropy_coefficient"
        )
        if self.learner.cfg.learn_entropy:
            self.saved |= under("learner", "log_entropy_coefficient")
            if ranks.count() > 1:  # skrl shares every gradient but this one
                self.learner.log_entropy_coefficient.register_hook(lambda x: ranks.mean(x.clone()))

    def learn(self) -> dict[str, float]:
        return super().learn() | {"policy/temperature": float(self.learner._entropy_coefficient)}


def _named(key: str, name: str | None, classes: dict[str, type]) -> type | None:
    if name is not None and name not in classes:
        hint = suggest(str(name), classes, "choices")
        raise InputError(f'agent.skrl.{key}: "{name}" is not a choice. {hint}')
    return classes[name] if name else None
