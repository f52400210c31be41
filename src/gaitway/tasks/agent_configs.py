"""The agent configs that Isaac Lab's and mjlab's tasks register, as an `Agent`."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from typing import Any

from gaitway.config import Agent

_ACTIVATIONS = {"elu": "elu", "relu": "relu", "tanh": "tanh", "silu": "silu", "swish": "silu"}

# For each library: its names for the common settings, those that it is given as they are, and
# those about files, devices, logs and the wiring that gaitway does.
_COMMON = {
    "rsl_rl": {
        "horizon": "num_steps_per_env",
        "iterations": "max_iterations",
        "hidden": "actor.hidden_dims",
        "activation": "actor.activation",
        "normalize": "actor.obs_normalization",
        "initial_std": "actor.distribution_cfg.init_std",
        "memory": "actor.rnn_type",
        "memory_size": "actor.rnn_hidden_dim",
        "epochs": "algorithm.num_learning_epochs",
        "minibatches": "algorithm.num_mini_batches",
        "gamma": "algorithm.gamma",
        "lam": "algorithm.lam",
        "clip": "algorithm.clip_param",
        "entropy": "algorithm.entropy_coef",
        "learning_rate": "algorithm.learning_rate",
        "max_grad_norm": "algorithm.max_grad_norm",
    },
    "torchrl": {
        "horizon": "num_steps_per_env",
        "iterations": "max_iterations",
        "hidden": "actor_hidden_dims",
        "activation": "activation",
        "initial_std": "init_noise_std",
        "epochs": "num_learning_epochs",
        "minibatches": "num_mini_batches",
        "gamma": "gamma",
        "lam": "lam",
        "clip": "clip_param",
        "entropy": "entropy_coef",
        "learning_rate": "learning_rate",
        "max_grad_norm": "max_grad_norm",
    },
    "rl_games": {
        "horizon": "config.horizon_length",
        "iterations": "config.max_epochs",
        "hidden": "network.mlp.units",
        "activation": "network.mlp.activation",
        "normalize": "config.normalize_input",
        "memory": "network.rnn.name",
        "memory_size": "network.rnn.units",
        "epochs": "config.mini_epochs",
        "gamma": "config.gamma",
        "lam": "config.tau",
        "clip": "config.e_clip",
        "entropy": "config.entropy_coef",
        "learning_rate": "config.learning_rate",
        "max_grad_norm": "config.grad_norm",
    },
    "sb3": {
        "horizon": "n_steps",
        "hidden": "policy_kwargs.net_arch",
        "activation": "policy_kwargs.activation_fn",
        "normalize": "normalize_input",
        "epochs": "n_epochs",
        "minibatches": "n_minibatches",
        "gamma": "gamma",
        "lam": "gae_lambda",
        "clip": "clip_range",
        "entropy": "ent_coef",
        "learning_rate": "learning_rate",
        "max_grad_norm": "max_grad_norm",
    },
    "skrl": {
        "horizon": "agent.rollouts",
        "hidden": "models.policy.network.0.layers",
        "activation": "models.policy.network.0.activations",
        "epochs": "agent.learning_epochs",
        "minibatches": "agent.mini_batches",
        "gamma": "agent.discount_factor",
        "lam": "agent.lambda",
        "clip": "agent.ratio_clip",
        "entropy": "agent.entropy_loss_scale",
        "learning_rate": "agent.learning_rate",
        "max_grad_norm": "agent.grad_norm_clip",
    },
}
_NATIVE = {
    "rsl_rl": "critic.hidden_dims critic.activation critic.obs_normalization actor.*.std_type "
    "algorithm.value_loss_coef algorithm.use_clipped_value_loss algorithm.optimizer "
    "algorithm.normalize_advantage_per_mini_batch",
    "torchrl": "",
    "rl_games": "config.critic_coef config.clip_value config.bounds_loss_coef "
    "config.truncate_grads config.normalize_advantage config.normalize_value "
    "config.reward_shaper.scale_value",
    "sb3": "vf_coef clip_range_vf target_kl learning_rate clip_range policy_kwargs.ortho_init",
    "skrl": "agent.value_loss_scale agent.value_clip agent.rewards_shaper_scale",
}
_OURS = (
    "*seed *device* *experiment* *logger *project* wandb_* resume* load_* *save_* upload_model "
    "run_name check_for_nan class_name policy memory.* trainer.* *.multi_gpu *.num_actors "
    "config.name config.env_name *score_to_win *print_stats *.time_limit_bootstrap "
    "*.value_bootstrap models.*.input models.*.output models.*.name models.*_log_std *.separate"
)
# Older names, and other forms, of the common settings.
_ALIASES = {
    "policy.actor_hidden_dims": "actor.hidden_dims",
    "policy.critic_hidden_dims": "critic.hidden_dims",
    "policy.activation": "actor.activation",
    "policy.init_noise_std": "actor.distribution_cfg.init_std",
    "policy.actor_obs_normalization": "actor.obs_normalization",
    "policy.critic_obs_normalization": "critic.obs_normalization",
    "policy_kwargs.net_arch.pi": "policy_kwargs.net_arch",
}
# Settings that say the same of the critic as a common one does of both.
_TWINS = {
    "hidden": "critic.hidden_dims critic_hidden_dims policy_kwargs.net_arch.vf "
    "models.value.network.0.layers",
    "activation": "critic.activation models.value.network.0.activations",
    "normalize": "critic.obs_normalization",
    "memory": "critic.rnn_type",
    "memory_size": "critic.rnn_hidden_dim",
}
# Values that ask for what happens anyway. So do null, and for all but `fixed_sigma`, false and 0.
_USUAL = {
    "*class_name": ("PPO", "MLPModel", "RNNModel", "ActorCritic", "GaussianDistribution"),
    "*.class": ("PPO", "IPPO", "MAPPO", "GaussianMixin", "DeterministicMixin"),
    "*.name": ("a2c_continuous", "continuous_a2c_logstd", "actor_critic", "default"),
    "*sigma_init.name": ("const_initializer",),
    "*.fixed_sigma": (True,),
    "*.ppo": (True,),
    "*.noise_std_type": ("scalar",),
    "*.std_range": ((1e-6, 1e6),),
    "*.clip_predicted_values": (True,),
    "*rnn_num_layers": (1,),
}


@dataclass(frozen=True)
class Translation:
    agent: Agent
    of_task: dict[str, Any]
    """`groups` and `clip_actions`, which are the task's here."""
    unused: tuple[str, ...]


def translate(
    library: str, config: Mapping[str, Any], base: Agent, with_native: bool
) -> Translation:
    """`base` with what `config` says. `with_native` also keeps the library's own settings."""
    left = {path: value for path, value in _by_path(config.get("params", config)) if value != {}}
    left |= {new: left.pop(old) for old, new in _ALIASES.items() if old in left}
    common: dict[str, Any] = {"normalize": False, "initial_std": 1.0, "entropy": 0.0}
    for name, path in _COMMON[library].items():
        value = _as_setting(name, left.get(path))
        if value is not None:
            common[name] = value
            del left[path]
    common |= _DERIVED[library](left, replace(base, **common))
    for name, paths in _TWINS.items():  # left in, they would not follow a change to the common one
        for path in paths.split():
            if _as_setting(name, left.get(path)) == common.get(name):
                left.pop(path, None)
    if "memory" not in common:
        left.pop("config.seq_length", None)
    # Isaac Lab gives SB3 these bounds.
    of_task = ({"clip_actions": 1.0} if library == "sb3" else {}) | _of_task(left)
    native = {
        path: left.pop(path)
        for path in list(left)
        if any(fnmatch(path, pattern) for pattern in _NATIVE[library].split())
    }
    if library == "torchrl":
        native = {"critic_coeff": left.pop("value_loss_coef", 1.0)}
        native["clip_value"] = left.pop("use_clipped_value_loss", False) or None
    if with_native:
        common[library] = {path.removeprefix("agent."): value for path, value in native.items()}
    unused = tuple(path for path, value in left.items() if _matters(path, value))
    return Translation(replace(base, **common), of_task, unused)


def _matters(path: str, value: Any) -> bool:
    if any(fnmatch(path, pattern) for pattern in _OURS.split()):
        return False
    if any(fnmatch(path, pattern) and value in usual for pattern, usual in _USUAL.items()):
        return False
    return path.endswith("fixed_sigma") or value not in (None, False, "", "None", [], ())


def _by_path(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, list) and node and isinstance(node[0], Mapping):
        node = dict(enumerate(node))
    if isinstance(node, Mapping) and node:
        for key, value in node.items():
            yield from _by_path(value, f"{prefix}{key}.")
    else:
        yield prefix[:-1], node


def _as_setting(name: str, value: Any) -> Any:
    """None if `Agent` cannot hold it."""
    if name == "activation":
        return _ACTIVATIONS.get(str(value).lower().removeprefix("nn."))
    if name == "memory":
        return value if value in ("gru", "lstm") else None
    if name == "hidden":
        return tuple(value) if isinstance(value, list | tuple) else None
    if isinstance(value, str):  # PyYAML reads 3e-4 as text, and SB3's "lin_3e-4" is a schedule
        return float(value) if value[:1].isdigit() else None
    return value if isinstance(value, int | float) and (value or name != "max_grad_norm") else None


def _of_task(left: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for path in "clip_actions", "env.clip_actions":
        if limit := left.pop(path, None):
            found["clip_actions"] = float(limit)
    roles = {"actor": "policy", "policy": "policy", "obs": "policy"}
    groups = {
        roles.get(path.rpartition(".")[2], "critic"): tuple(left.pop(path))
        for path in list(left)
        if fnmatch(path, "*obs_groups.*")
        and path.rpartition(".")[2] in (*roles, "critic", "states")
    }
    groups = {role: names for role, names in groups.items() if names}
    if groups.get("critic") == groups.get("policy"):
        groups.pop("critic", None)
    return found | ({"groups": groups} if groups else {})


# Each takes what it reads out of the config, and undoes what the library's trainer does to a KL.
def _rsl_rl(left: dict[str, Any], agent: Agent) -> dict[str, Any]:
    kl, adapts = (
        left.pop("algorithm.desired_kl", None),
        left.pop("algorithm.schedule", "") != "fixed",
    )
    return {"target_kl": 2 * kl if kl and adapts else None}


def _torchrl(left: dict[str, Any], agent: Agent) -> dict[str, Any]:
    return {"target_kl": 2 * kl if (kl := left.pop("desired_kl", None)) else None}


def _rl_games(left: dict[str, Any], agent: Agent) -> dict[str, Any]:
    kl, adapts = left.pop("config.kl_threshold", 0), left.get("config.lr_schedule") == "adaptive"
    if adapts:
        del left["config.lr_schedule"]
    return {
        "target_kl": agent.epochs * float(kl) if kl and adapts else None,
        "minibatches": _batches(agent, left.pop("config.minibatch_size", None)),
        "initial_std": math.exp(left.pop("network.space.continuous.sigma_init.val", 0)),
    }


def _sb3(left: dict[str, Any], agent: Agent) -> dict[str, Any]:
    steps = float(left.pop("n_timesteps", 1e6))
    found = {
        "target_kl": None,
        "iterations": math.ceil(steps / (agent.num_envs * agent.horizon)),
        "initial_std": math.exp(left.pop("policy_kwargs.log_std_init", 0)),
    }
    if "batch_size" in left:
        found["minibatches"] = _batches(agent, left.pop("batch_size"))
    return found


def _skrl(left: dict[str, Any], agent: Agent) -> dict[str, Any]:
    adapts = left.get("agent.learning_rate_scheduler") == "KLAdaptiveLR"
    kl = left.pop("agent.learning_rate_scheduler_kwargs.kl_threshold", 0.008)
    if adapts:
        del left["agent.learning_rate_scheduler"]
    scalers = [left.pop(f"agent.{x}_preprocessor", None) for x in ("observation", "state")]
    if any(scalers):  # which brings the values' scaler with it
        left.pop("agent.value_preprocessor", None)
    return {
        "target_kl": 2 * kl if adapts else None,
        "iterations": math.ceil(left.pop("trainer.timesteps", 4800) / agent.horizon),
        "normalize": any(scalers),
        "initial_std": math.exp(left.pop("models.policy.initial_log_std", 0)),
    }


def _batches(agent: Agent, size: int | None) -> int:
    """So many, as the config has them for its own number of envs, whatever number is run."""
    return max(1, agent.num_envs * agent.horizon // size) if size else 4


_DERIVED: dict[str, Callable[[dict[str, Any], Agent], dict[str, Any]]] = {
    "rsl_rl": _rsl_rl,
    "torchrl": _torchrl,
    "rl_games": _rl_games,
    "sb3": _sb3,
    "skrl": _skrl,
}
