"""RSL-RL's runners behind `Trainer`."""

from abc import abstractmethod
from importlib.metadata import version
from inspect import signature
from typing import Any, ClassVar

import torch
from rsl_rl import runners
from rsl_rl.modules import EmpiricalNormalization
from tensordict import TensorDict
from torch import Tensor, nn

from gaitway import ranks
from gaitway.config import suggest
from gaitway.env import Observations
from gaitway.errors import InputError
from gaitway.rl.memory import pack, state_size_of, unpack
from gaitway.rl.moments import Moments
from gaitway.rl.outside import OutsideTrainer, under
from gaitway.rl.pixels import Pixels
from gaitway.rl.policy import Policy
from gaitway.rl.rsl_rl.adapter import RslRlVecEnvWrapper
from gaitway.rl.snapshot import InPlace

_SHARES_NORMALIZERS = not version("rsl-rl-lib").startswith("5.4.")
_STATISTICS = {
    "Model/mean_policy_std": "policy/std",
    "Model/alpha": "policy/temperature",
}


class _InOurGroup:
    """Gives a runner's algorithm the process group that exists. Its own would need NCCL."""

    cfg: dict[str, Any]

    def _configure_multi_gpu(self) -> None:
        super()._configure_multi_gpu()  # type: ignore[misc]
        if ranks.count() > 1:
            self.cfg["multi_gpu"] = {"global_rank": ranks.rank(), "world_size": ranks.count()}


class _RslRl(OutsideTrainer):
    library, title = "rsl_rl", "RSL-RL"
    own = "actor_state", "critic_state", "alg._returns", "alg._noise", "alg._noise_steps_left"
    decided: ClassVar[dict[str, str]] = {
        "num_steps_per_env": "it is agent.horizon",
        "obs_groups": "the actor sees the policy group, and the critic the critic group",
        "algorithm.class_name": "it follows from --algo",
    }

    @abstractmethod
    def translate(self) -> dict[str, Any]:
        """The runner's `algorithm`, `actor` and `critic`."""

    def model(self, group: str, prefix: str = "") -> dict[str, Any]:
        """The settings of a model on `group`. The `prefix` "Q" makes it take the action too."""
        agent, layout = self.agent, self.frame.layouts[group]
        activation = "swish" if agent.activation == "silu" else agent.activation
        model: dict[str, Any] = {
            "class_name": f"{prefix}MLPModel",
            "hidden_dims": list(agent.hidden),
            "activation": activation,
            "obs_normalization": agent.normalize and layout.width > layout.pixels,
        }
        if layout.pixels and agent.memory:
            raise InputError("agent.memory: RSL-RL has no model with both a CNN and a memory")
        if layout.pixels:
            names = "output_channels", "kernel_size", "stride"
            cnn = dict(zip(names, map(list, zip(*agent.cnn, strict=True)), strict=True))
            model |= {
                "class_name": f"{prefix}CNNModel",
                "cnn_cfg": cnn | {"activation": activation},
            }
        if agent.memory:
            model |= {"class_name": "RNNModel", "rnn_type": agent.memory}
            model |= {"rnn_hidden_dim": agent.memory_size}
        return model

    def arrange(self, group: str, rows: Tensor) -> Observations:
        """Each part is a group, since a CNN is named after its own and may have no dot."""
        layout = self.frame.with_images[group]
        parts = layout.pictures(rows) + layout.vectors(rows)
        return {f"{group}{index or ''}": part for index, part in enumerate(parts)}

    def build_learner(self) -> None:
        groups = {
            role: [name for name in self.view.single_observation_space if name.startswith(group)]
            for role, group in (("actor", "policy"), ("critic", self.frame.critic_group))
        }
        translated = self.translate() | {
            "num_steps_per_env": self.agent.horizon,
            "obs_groups": groups,
            "check_for_nan": False,  # no NaN leaves an env
            "torch_compile_mode": None,
        }
        settings = self.settings(translated)
        for name in settings.keys() - translated.keys():
            hint = suggest(name, translated.keys() - self.decided.keys(), "settings")
            raise InputError(f"agent.rsl_rl.{name}: has no effect in gaitway's runs. {hint}")
        kind = runners.OffPolicyRunner if self.is_sac else runners.OnPolicyRunner
        kind = type(kind.__name__, (_InOurGroup, kind), {})
        adapter = RslRlVecEnvWrapper(self.view, device=self.device)
        self.runner = kind(adapter, settings, None, str(self.device))
        self.runner.logger.log = self._note
        self.alg = self.runner.alg
        if ranks.count() > 1:
            self.alg.broadcast_parameters()
        self.policy()  # so that what cannot be exported is refused before it is trained

    def learn(self) -> dict[str, float]:
        self.runner.learn(1)
        return self._figures

    def _note(self, *, loss_dict: dict[str, float], **more: Any) -> None:
        statistics = more.get("stats_dict", {})
        self._figures = {f"loss/{name}": value for name, value in loss_dict.items()}
        self._figures |= {
            tag: statistics[key] for key, tag in _STATISTICS.items() if key in statistics
        }
        self._figures["policy/learning_rate"] = self.alg.learning_rate

    def policy(self) -> Policy:
        actor = self.alg.get_policy()
        # Up to version 5.5.1 it must be told whether to be verbose.
        network = actor.as_onnx(*[False] * ("verbose" in signature(actor.as_onnx).parameters))
        if actor.is_recurrent:
            return Policy(self.frame, _Recurrent(network), state_size_of(network.rnn))
        if layout := self.frame.with_images.get("policy"):
            network = _Convolutional(network, layout)
        return Policy(self.frame, network)


class RslRlPPO(_RslRl):
    has_memory = True

    def translate(self) -> dict[str, Any]:
        agent, model = self.agent, self.model("policy")
        distribution = {"class_name": "GaussianDistribution", "init_std": agent.initial_std}
        return {
            "actor": model | {"distribution_cfg": distribution | {"std_type": "log"}},
            "critic": self.model(self.frame.critic_group),
            "algorithm": {
                "class_name": "gaitway.rl.rsl_rl:ExactPPO",
                "num_learning_epochs": agent.epochs,
                "num_mini_batches": self.even_minibatches(),
                "clip_param": agent.clip,
                "gamma": agent.gamma,
                "lam": agent.lam,
                "entropy_coef": agent.entropy,
                "learning_rate": agent.learning_rate,
                "schedule": "fixed" if agent.target_kl is None else "adaptive",
                "desired_kl": agent.target_kl and agent.target_kl / 2,
                "max_grad_norm": agent.max_grad_norm,
                "use_clipped_value_loss": False,
            },
        }

    def build_learner(self) -> None:
        for path, kind in self.native().items():
            if path.endswith("rnn_type") and str(kind).lower() not in ("gru", "lstm"):
                raise InputError(f'agent.rsl_rl.{path}: "{kind}" is neither "gru" nor "lstm"')
        super().build_learner()
        self.saved = under("alg", "_raw_actor", "_raw_critic", "optimizer", "learning_rate")
        for name in "actor", "critic":
            if getattr(self.alg, name).is_recurrent:
                self.saved[f"{name}_state"] = f"alg._raw_{name}.rnn.hidden_state"
        if self.alg.rnd:
            self.saved |= under("alg", "rnd", "rnd.optimizer", "rnd.update_counter")
            for weights in self.alg.rnd.target.parameters():  # which 5.4 leaves apart
                ranks.from_first(weights.data)

    def normalizers(self) -> list[Moments]:
        if _SHARES_NORMALIZERS:
            return []
        models = nn.ModuleList(filter(None, [self.alg.actor, self.alg.critic, self.alg.rnd]))
        found = (x for x in models.modules() if isinstance(x, EmpiricalNormalization))
        return [Moments(x, "_mean", "_var", "count", "_std") for x in found]


class RslRlSAC(_RslRl):
    is_sac = True

    def translate(self) -> dict[str, Any]:
        if not hasattr(runners, "OffPolicyRunner"):
            raise InputError(f"algo: RSL-RL has SAC from 6.1, and this is {version('rsl-rl-lib')}")
        agent, sac, space = self.agent, self.agent.sac, self.frame.actions.space
        distribution = {"class_name": "SquashedGaussianDistribution"}
        bounds = {"action_range": [space.low.tolist(), space.high.tolist()]}
        rates = {f"{x}_learning_rate": agent.learning_rate for x in ("actor", "critic", "alpha")}
        return {
            "actor": self.model("policy") | {"distribution_cfg": distribution | bounds},
            "critic": self.model(self.frame.critic_group, "Q"),
            "algorithm": rates
            | {
                "class_name": "SAC",
                "num_updates": sac.updates * agent.horizon,
                "batch_size": sac.batch_size,
                "gamma": agent.gamma,
                "tau": sac.tau,
                "init_alpha": sac.temperature,
                "num_warmup_transitions": sac.warmup_steps * self.env.num_envs,
                "replay_buffer_capacity": sac.buffer_size,
            },
        }

    def build_learner(self) -> None:
        super().build_learner()
        # The buffer is made for its first transition, and a checkpoint needs it from the start.
        alg, obs = self.alg, self.runner.env.get_observations().to(self.device)
        blank, flags = (
            type(alg.transition)(),
            torch.zeros(self.env.num_envs, dtype=torch.bool, device=self.device),
        )
        blank.observations = blank.next_observations = obs
        blank.actions = torch.zeros(len(flags), self.frame.actions.width, device=self.device)
        blank.rewards, blank.dones, blank.terminated = flags.float(), flags, flags
        alg.storage._initialize_storage(blank)
        names = "observations", "next_observations", "actions", "rewards", "dones", "terminated"
        columns = TensorDict({name: getattr(alg.storage, name) for name in names})
        self.replay = InPlace(columns.zero_().to_dict())
        self.saved = {"replay": "replay"}
        self.saved |= under("alg", "_raw_actor", "_raw_critics", "target_critics", "log_alpha")
        self.saved |= under("alg", "actor_optimizer", "critic_optimizer", "alpha_optimizer")
        self.saved |= under(
            "alg", "num_env_steps", "num_critic_updates", "_noise", "_noise_steps_left"
        )
        self.saved |= under("alg", "_return_normalizer", "_returns", "_max_abs_return")
        self.saved |= under("alg.storage", "step", "num_steps", "_step_tensor", "_num_steps_tensor")


class _Convolutional(nn.Module):
    def __init__(self, network: nn.Module, layout: Pixels) -> None:
        super().__init__()
        self.network, self._layout = network, layout

    def forward(self, seen: Tensor) -> Tensor:
        return self.network(seen[:, self._layout.pixels :].float(), *self._layout.pictures(seen))


class _Recurrent(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network, self._shape = network, (network.num_layers, network.hidden_size)

    def forward(self, seen: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        action, *states = self.network(seen, *unpack(state, *self._shape))
        return action, pack(part for part in states if part is not None)  # 5.x pads with None
