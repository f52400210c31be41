"""The common settings as the `params` of an RL Games config."""

import math
from collections.abc import Iterator
from typing import Any

from gaitway.config import Agent
from gaitway.rl.frame import Frame


def ppo_params(agent: Agent, frame: Frame, minibatch_size: int) -> dict[str, Any]:
    layers: dict[str, Any] = {"name": "actor_critic", "mlp": _mlp(agent)}
    if agent.memory:
        layers["rnn"] = {"name": agent.memory, "units": agent.memory_size, "layers": 1}
        layers["rnn"] |= {"before_mlp": True, "concat_output": True}
    gaussian = {
        "mu_activation": "None",
        "sigma_activation": "None",
        "mu_init": {"name": "orthogonal_initializer", "gain": 0.01},
        "sigma_init": {"name": "const_initializer", "val": math.log(agent.initial_std)},
        "fixed_sigma": True,
    }
    algo, model, space = "a2c_continuous", "continuous_a2c_logstd", {"continuous": gaussian}
    if frame.actions.choices:
        algo, model, space = "a2c_discrete", "multi_discrete_a2c", {"multi_discrete": {}}
    both: dict[str, Any] = {
        "minibatch_size": minibatch_size,
        "mini_epochs": agent.epochs,
        "learning_rate": agent.learning_rate,
        "clip_value": False,
        "truncate_grads": True,
        "grad_norm": agent.max_grad_norm,
    }
    config = both | {
        "normalize_input": agent.normalize and not frame.policy.pixels,
        "horizon_length": agent.horizon,
        "seq_length": agent.horizon if agent.memory else 1,
        "gamma": agent.gamma,
        "tau": agent.lam,
        "e_clip": agent.clip,
        "entropy_coef": agent.entropy,
        "critic_coef": 2.0,
        "bounds_loss_coef": 0.0,
        "lr_schedule": None if agent.target_kl is None else "adaptive",
        "schedule_type": "standard",
        # Its KL is from the policy of the epoch before, and not from that of the rollout.
        "kl_threshold": agent.target_kl and agent.target_kl / agent.epochs,
        "normalize_advantage": True,
        "normalize_value": agent.normalize,
        "clip_actions": False,
    }
    if frame.has_critic:
        config["central_value_config"] = both | {
            "normalize_input": agent.normalize and not frame.critic.pixels,
            "network": layers | _cnn(agent, frame, "critic") | {"central_value": True},
        }
        config["use_experimental_cv"] = False  # a second critic, on the policy group
    network = (
        layers | _cnn(agent, frame, "policy") | {"separate": not frame.has_critic, "space": space}
    )
    return {"algo": {"name": algo}, "model": {"name": model}, "network": network, "config": config}


def sac_params(agent: Agent) -> dict[str, Any]:
    sac = agent.sac
    config = {f"{part}_lr": agent.learning_rate for part in ("actor", "critic", "alpha")} | {
        "num_steps_per_episode": agent.horizon,
        "num_updates_per_step": sac.updates,
        "num_warmup_steps": math.ceil(sac.warmup_steps / agent.horizon),  # in iterations
        "batch_size": sac.batch_size,
        "replay_buffer_size": sac.buffer_size,
        "gamma": agent.gamma,
        "critic_tau": sac.tau,
        "init_alpha": sac.temperature,
        "learnable_temperature": True,
        "normalize_input": agent.normalize,
    }
    network = {"name": "soft_actor_critic", "mlp": _mlp(agent), "log_std_bounds": [-5, 2]}
    model = {"name": "soft_actor_critic"}
    return {"algo": {"name": "sac"}, "model": model, "network": network, "config": config}


def _mlp(agent: Agent) -> dict[str, Any]:
    activation = "swish" if agent.activation == "silu" else agent.activation
    return {
        "units": list(agent.hidden),
        "activation": activation,
        "initializer": {"name": "default"},
    }


def _cnn(agent: Agent, frame: Frame, group: str) -> dict[str, Any]:
    """The section of a network on `group`, if that has images."""
    if group not in frame.with_images:
        return {}
    convs = [
        {"filters": channels, "kernel_size": kernel, "strides": stride, "padding": 0}
        for channels, kernel, stride in agent.cnn
    ]
    shared = {name: _mlp(agent)[name] for name in ("activation", "initializer")}
    return {"cnn": shared | {"type": "conv2d", "convs": convs}}


class Watched(dict[str, Any]):
    """Settings that note which of them were read, since RL Games passes over a misspelt one."""

    def __init__(self, settings: dict[str, Any], read: set[str], prefix: str = "") -> None:
        self._read, self._prefix = read, prefix
        super().__init__(
            (key, Watched(value, read, f"{prefix}{key}.") if isinstance(value, dict) else value)
            for key, value in settings.items()
        )

    def __getitem__(self, key: str) -> Any:
        self._read.add(self._prefix + key)
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self._read.add(f"{self._prefix}{key}")
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        """With this overridden, `**` goes through `__getitem__`."""
        return super().__iter__()
