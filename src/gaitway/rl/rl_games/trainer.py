"""RL Games' agents behind `Trainer`. Its `Runner` is left out, as it changes torch's settings."""

import tempfile
from abc import abstractmethod
from typing import Any, ClassVar

import torch
from rl_games.common.algo_observer import AlgoObserver
from rl_games.common.tr_helpers import DefaultRewardsShaper
from torch import Tensor, nn

from gaitway import ranks
from gaitway.env import Observations
from gaitway.errors import InputError
from gaitway.rl.layout import pick
from gaitway.rl.memory import pack, unpack
from gaitway.rl.moments import Moments
from gaitway.rl.outside import OutsideTrainer, under
from gaitway.rl.pixels import Pixels
from gaitway.rl.policy import Policy, Squash, Standardize
from gaitway.rl.rl_games.adapter import RlGamesVecEnvWrapper
from gaitway.rl.rl_games.exact import AGENTS
from gaitway.rl.rl_games.settings import Watched, ppo_params, sac_params

_OF_THE_RUN = "gaitway keeps the run's files, devices and length"
_READ_LATER = {"config.freeze_critic", "config.central_value_config.freeze_critic"}
_NORMALIZED_LIMIT = 5.0


class _RlGames(OutsideTrainer):
    library, title = "rl_games", "RL Games"
    decided: ClassVar[dict[str, str]] = {
        "algo": "it follows from --algo and the action space",
        "model": "it follows from --algo and the action space",
        "config.horizon_length": "it is agent.horizon",
        "config.num_steps_per_episode": "it is agent.horizon",
        "config.num_actors": "it is agent.num_envs",
        "config.value_bootstrap": "time-outs are always bootstrapped, exactly",
        "config.clip_actions": "the task's action bounds apply, with no rescaling",
    } | {
        f"config.{name}": _OF_THE_RUN
        for name in (
            *("name", "env_name", "train_dir", "full_experiment_name", "device", "multi_gpu"),
            *("max_epochs", "max_frames", "save_frequency", "save_best_after", "print_stats"),
        )
    }

    @abstractmethod
    def translate(self) -> dict[str, Any]: ...

    def build_learner(self) -> None:
        read: set[str] = set()
        params = Watched(self.settings(self.translate()), read)
        config, adapter = params["config"], RlGamesVecEnvWrapper(self.view, self.device)
        config.update(
            name="gaitway",
            env_name="gaitway",
            env_info=adapter.get_env_info(),
            num_actors=adapter.num_envs,
            device=str(self.device),
            max_epochs=self.agent.iterations,
            reward_shaper=DefaultRewardsShaper(**config.get("reward_shaper", {})),
            features={"observer": AlgoObserver()},
        )
        with tempfile.TemporaryDirectory() as config["train_dir"]:  # an agent opens a log there
            self.learner = learner = AGENTS[params["algo"]["name"]]("run", params)
            learner.writer.close()
        for path in sorted(self.native().keys() - read - _READ_LATER):
            raise InputError(
                f"agent.rl_games.{path}: RL Games does not read it, with these settings"
            )
        learner.vec_env = adapter
        learner.init_tensors()

    def run_epoch(self) -> Any:
        learner = self.learner
        learner.obs, learner.frame = learner.env_reset(), self.iteration * self.samples
        return learner.train_epoch()

    def normalizer(self) -> nn.Module:
        if not self.learner.normalize_input:
            return nn.Identity()
        moments = self.learner.model.running_mean_std
        deviation = (moments.running_var.float() + moments.epsilon).sqrt()
        return Standardize(moments.running_mean, deviation, _NORMALIZED_LIMIT)


class RlGamesPPO(_RlGames):
    has_memory = True
    own = "learner.rnn_states", "learner.dones", "central_value_net.rnn_states"

    def arrange(self, group: str, rows: Tensor) -> Observations:
        layout = self.frame.with_images[group]
        if layout.width > layout.pixels or len({image.shape[:2] for image in layout.images}) > 1:
            raise InputError(
                f"observations.{group}: RL Games' CNN takes images of one size, and nothing beside "
                "them. Choose another library"
            )
        return {group: _Picture(layout)(rows)}

    def translate(self) -> dict[str, Any]:
        params = ppo_params(self.agent, self.frame, self.samples // self.even_minibatches())
        for path in self.native():  # which RL Games would pass over, beside a minibatch_size
            if path.endswith(".minibatch_size_per_env"):
                del pick(params, tuple(path.split(".")[:-1]))["minibatch_size"]
        return params

    def build_learner(self) -> None:
        super().build_learner()
        self.saved = under("learner", "model", "optimizer", "last_lr", "entropy_coef")
        self.saved |= under("learner", "rnn_states", "dones")
        if self.learner.has_central_value:
            self.learner.central_value_net.writter = None
            critic = "learner.central_value_net"
            self.saved |= under(critic, "model", "optimizer", "lr", "epoch_num", "rnn_states")
        if self.learner.normalize_rms_advantage:
            self.saved |= under("learner", "advantage_mean_std")
        self.policy()  # so that what cannot be exported is refused before it is trained
        if ranks.count() > 1:
            # Only now: an agent that is built with `multi_gpu` starts a group of its own, on NCCL.
            for part in self._learners():
                part.multi_gpu, part.world_size = True, ranks.count()
                for weights in part.model.parameters():
                    ranks.from_first(weights.data)

    def _learners(self) -> list[Any]:
        learner = self.learner
        return [learner, learner.central_value_net] if learner.has_central_value else [learner]

    def normalizers(self) -> list[Moments]:
        names = "running_mean", "running_var", "count"
        modules = nn.ModuleList(part.model for part in self._learners()).modules()
        return [Moments(x, *names) for x in modules if all(hasattr(x, name) for name in names)]

    def learn(self) -> dict[str, float]:
        learner = self.learner
        learner.epoch_num = self.iteration + 1
        _, _, _, _, policy_losses, value_losses, *_, kls, _, _ = self.run_epoch()
        figures = {"loss/policy": _mean(policy_losses), "policy/kl": _mean(kls)}
        figures |= {"loss/value": _mean(value_losses)} if learner.has_value_loss else {}
        return figures | {"policy/learning_rate": learner.last_lr}

    def policy(self) -> Policy:
        network = self.learner.model.a2c_network
        if network.is_rnn() and network.rnn_name not in ("gru", "lstm"):
            raise InputError(
                f'agent.rl_games.network.rnn.name: "{network.rnn_name}" cannot be exported'
            )
        before = self.normalizer()
        if layout := self.frame.with_images.get("policy"):
            before = nn.Sequential(_Picture(layout), before)
        actor = _Actor(before, network)
        return Policy(self.frame, actor, actor.state_size)


class RlGamesSAC(_RlGames):
    is_sac = True

    def translate(self) -> dict[str, Any]:
        if self.frame.with_images:
            raise InputError("RL Games' SAC has no CNN for images. Choose another library, or PPO")
        if self.frame.has_critic:
            raise InputError(
                "RL Games' SAC cannot give its critic the critic group. "
                "Choose another library, or set observations.critic=null"
            )
        return sac_params(self.agent)

    def build_learner(self) -> None:
        super().build_learner()
        self.learner.min_alpha.zero_()  # its floor suits rewards of about 1 a step
        self.saved = under("learner", "model", "log_alpha", "update_counter")
        self.saved |= under("learner", "actor_optimizer", "critic_optimizer", "log_alpha_optimizer")
        columns = "obses", "next_obses", "actions", "rewards", "dones"
        self.saved |= under("learner.replay_buffer", *columns, "idx", "full")

    def learn(self) -> dict[str, float]:
        self.learner.epoch_num = self.iteration
        *_, critic_losses = self.run_epoch()
        figures = {"loss/critic": _mean(critic_losses)} if critic_losses else {}
        return figures | {"policy/temperature": self.learner.alpha.item()}

    def policy(self) -> Policy:
        trunk, squash = self.learner.model.sac_network.actor.trunk, Squash(self.frame.actions.space)
        return Policy(self.frame, nn.Sequential(self.normalizer(), trunk, squash))


class _Picture(nn.Module):
    """A row's images as the channels, last, of the one that RL Games takes."""

    def __init__(self, layout: Pixels) -> None:
        super().__init__()
        self._layout = layout

    def forward(self, rows: Tensor) -> Tensor:
        return torch.cat([x.permute(0, 2, 3, 1) for x in self._layout.pictures(rows)], 3)


class _Actor(nn.Module):
    def __init__(self, before: nn.Module, network: Any) -> None:
        super().__init__()
        self.before, self.network = before, network
        states = network.get_default_rnn_state() or ()
        self.state_size = sum(state[:, 0].numel() for state in states)

    def forward(self, seen: Tensor, state: Tensor | None = None) -> Any:
        network, inputs = self.network, {"obs": self.before(seen)}
        if state is not None:
            inputs["rnn_states"] = tuple(unpack(state, network.rnn_layers, network.rnn_units))
        action, *_, states = network(inputs)
        if isinstance(action, list):  # of logits
            action = torch.stack([logits.argmax(1) for logits in action], 1)
        return action if state is None else (action, pack(states))


def _mean(values: list[Tensor]) -> float:
    return torch.stack(values).mean().item()
