"""PPO on TorchRL's collector, advantage estimator and loss."""

from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDictBase
from tensordict.nn import TensorDictModule
from torch import Tensor, nn
from torch.distributions import Categorical, Independent
from torchrl.modules import IndependentNormal, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from gaitway.rl.memory import forget
from gaitway.rl.networks import Actor, Critic, Network
from gaitway.rl.policy import Policy
from gaitway.rl.torchrl.collecting import Collecting


class TorchRLPPO(Collecting):
    has_memory = True

    def build_modules(self) -> tuple[TensorDictModule, int]:
        agent, frame = self.agent, self.frame
        self.actor = actor = Actor.of(frame.policy, frame.actions, agent).to(self.device)
        self.critic = critic = Critic(frame.critic, agent).to(self.device)
        self.actor_state, self.critic_state = (
            torch.zeros(self.env.num_envs, network.state_size, device=self.device)
            for network in (actor, critic)
        )
        replayed = _Call(lambda *inputs: self._parameters(_replay(actor, *inputs)), actor)
        valued = _Call(lambda *inputs: _replay(critic, *inputs), critic)
        self.loss = ClipPPOLoss(
            self._probabilistic(replayed, ["actor_input", "actor_state", "ended"]),
            TensorDictModule(valued, ["critic_input", "critic_state", "ended"], ["state_value"]),
            **self.loss_settings(
                ClipPPOLoss,
                {
                    "clip_epsilon": agent.clip,
                    "entropy_bonus": bool(agent.torchrl.get("entropy_coeff", agent.entropy)),
                    "entropy_coeff": agent.entropy,
                    "loss_critic_type": "l2",
                },
            ),
            functional=False,
        )
        self.estimator = GAE(
            gamma=agent.gamma, lmbda=agent.lam, value_network=None, device=self.device
        )
        groups = [{"params": network.parameters()} for network in (actor, critic)]
        self.optimizer = torch.optim.Adam(groups, agent.learning_rate, fused=True)
        self.saved = {
            name: name for name in ("actor", "critic", "optimizer", "actor_state", "critic_state")
        }
        return self._probabilistic(_Call(self._act), ["policy"]), agent.horizon

    def build_learner(self) -> None:
        super().build_learner()
        self.actor_state = torch.zeros_like(self.actor_state)  # the collector has tried the policy

    def _probabilistic(self, module: nn.Module, inputs: list[str]) -> ProbabilisticActor:
        is_discrete = bool(self.frame.actions.choices)
        names = ["logits"] if is_discrete else ["loc", "scale"]
        return ProbabilisticActor(
            TensorDictModule(module, inputs, names),
            in_keys=names,
            distribution_class=_Choices if is_discrete else IndependentNormal,
            return_log_prob=True,
        )

    def _parameters(self, output: Tensor) -> Any:
        """Those of the distribution."""
        actor: Any = self.actor
        if self.frame.actions.choices:
            return actor.table(output)
        return output, actor.log_std.exp().expand_as(output)

    def _act(self, seen: Tensor) -> Any:
        output, self.actor_state = self.actor.step(self.actor.normalizer(seen), self.actor_state)
        return self._parameters(output)

    def stepped(self, ended: Tensor) -> None:
        super().stepped(ended)
        if self.actor.state_size:
            self.actor_state = forget(self.actor_state, ended)

    @torch.no_grad()
    def collect(self) -> TensorDictBase:
        """A batch over (envs, steps), with its advantages and value targets."""
        actor, critic, group = self.actor, self.critic, self.frame.critic_group
        self.collector.reset()  # which only reads the env's present observations
        first_states = {"actor_state": self.actor_state, "critic_state": self.critic_state}
        batch = next(self._batches).copy()
        batch["actor_input"] = actor.normalizer(batch["policy"])
        batch["critic_input"] = critic.normalizer(batch[group])
        batch["ended"] = batch["next", "done"][..., 0]
        by_step = batch["critic_input"], critic.normalizer(batch["next", group]), batch["ended"]
        inputs, finals, ended = (x.transpose(0, 1) for x in by_step)
        *values, self.critic_state = critic.values(inputs, finals, self.critic_state, ended)
        batch["state_value"], batch["next", "state_value"] = (x.T[..., None] for x in values)
        self.estimator(batch)
        for name, state in first_states.items():
            batch[name] = state[:, None].expand(-1, batch.shape[1], -1)
        return batch

    def learn(self) -> dict[str, float]:
        agent, batch = self.agent, self.collect()
        advantages = batch["advantage"] - batch["advantage"].mean()
        batch["advantage"] = advantages / (advantages.std(correction=0) + 1e-8)
        samples = batch.exclude("next", "policy", "critic", "loc", "scale", "logits")
        samples = samples if agent.memory else samples.flatten()
        for _ in range(agent.epochs):
            order = torch.randperm(len(samples)).to(self.device)
            last_epoch = [
                self._descend(samples[rows])
                for rows in order.tensor_split(min(agent.minibatches, len(order)))
            ]
        policy_loss, value_loss, kl = torch.stack(last_epoch).mean(0).tolist()
        rates, critic_rates = self.optimizer.param_groups
        rates["lr"], critic_rates["lr"] = (
            self.adapted(rates["lr"], kl),
            self.scheduled(critic_rates["lr"]),
        )
        if agent.normalize:  # only now, so that the epochs saw what the rollout saw
            self.actor.normalizer.update(batch["policy"].flatten(0, 1))
            self.critic.normalizer.update(batch[self.frame.critic_group].flatten(0, 1))
        figures = {"loss/policy": policy_loss, "loss/value": value_loss, "policy/kl": kl}
        return figures | self.actor.figures() | {"policy/learning_rate": rates["lr"]}

    def _descend(self, minibatch: TensorDictBase) -> Tensor:
        losses = self.loss(minibatch)
        self.optimizer.zero_grad()
        torch.stack([x for name, x in losses.items() if name.startswith("loss_")]).sum().backward()
        for network in self.actor, self.critic:
            nn.utils.clip_grad_norm_(network.parameters(), self.agent.max_grad_norm)
        self.optimizer.step()
        return torch.stack(
            [losses[name] for name in ("loss_objective", "loss_critic", "kl_approx")]
        ).detach()

    def policy(self) -> Policy:
        return Policy(self.frame, self.actor, self.actor.state_size)


class _Choices(Independent[Categorical]):
    """Several discrete actions, each with its line of log-probabilities."""

    def __init__(self, logits: Tensor) -> None:
        super().__init__(Categorical(logits=logits), 1)


def _replay(network: Network, inputs: Tensor, state: Tensor, ended: Tensor) -> Tensor:
    """With a memory, every step of a row holds the state that the row started with."""
    return network.replay(inputs, state[:, 0] if network.state_size else None, ended)


class _Call(nn.Module):
    """A function of tensors as a module, which owns the modules that the function uses."""

    def __init__(self, function: Callable[..., Any], *modules: nn.Module) -> None:
        super().__init__()
        self.function, self.used = function, nn.ModuleList(modules)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)
