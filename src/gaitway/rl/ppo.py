"""Proximal policy optimisation."""

import copy
import math
import time
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from gaitway.config import Agent
from gaitway.env import Env
from gaitway.env.devices import find_device, one_torch_thread
from gaitway.errors import GaitwayError, InputError
from gaitway.rl.adam import FlatAdam
from gaitway.rl.networks import Actor, Critic
from gaitway.rl.trainer import Report, Trainer

_RATE_LIMITS = (1e-6, 1e-2)
_RATE_CHANGE = 1.5  # at most, per iteration


@dataclass
class Rollout:
    """One iteration's samples, step after step, mirrored as the networks see them."""

    actor_input: Tensor
    critic_input: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor


def advantages_of(
    rewards: Tensor,
    values: Tensor,
    final_values: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    *,
    gamma: float,
    lam: float,
) -> Tensor:
    """Generalised advantage estimates. Everything has shape (steps, envs).

    `final_values` are those of the state that each step led to, before any reset. So a time-out
    is bootstrapped exactly, a termination is not at all, and nothing crosses into the next episode.
    """
    advantages = rewards + gamma * final_values * ~terminated - values
    carried = gamma * lam * ~(terminated | truncated)
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += carried[step] * advantages[step + 1]
    return advantages


class PPO(Trainer):
    """PPO for continuous actions. The critic sees the `critic` group, if the env has one."""

    def __init__(
        self,
        env: Env,
        agent: Agent | None = None,
        device: str | torch.device | None = None,
        seed: int = 0,
    ) -> None:
        self.env, self.agent = env, (agent := agent or Agent())
        self.device = find_device(device or env.device)
        self.iteration = 0
        groups = env.single_observation_space
        self._critic_group = "critic" if "critic" in groups.spaces else "policy"
        inputs = _width(groups["policy"], "the policy group")
        critic_inputs = _width(groups[self._critic_group], "the critic group")
        actions = _width(env.single_action_space, "the action space")
        try:
            symmetry = env.symmetry() if agent.symmetry else None
        except InputError as error:
            raise InputError(f"{error}, or set agent.symmetry=false") from None
        mirrors = symmetry.observations if symmetry else {}
        action_side = (symmetry.action, symmetry.side) if symmetry else (None, None)

        # Everything random is drawn on the CPU, so a checkpoint can move between devices.
        self._generator = torch.Generator()
        with torch.random.fork_rng(devices=[]), one_torch_thread():
            torch.default_generator.manual_seed(seed)
            self.actor = Actor(inputs, actions, agent, mirrors.get("policy"), *action_side)
            self.critic = Critic(critic_inputs, agent, mirrors.get(self._critic_group))
            self._generator.set_state(torch.get_rng_state())
        self.actor_optimizer, self.critic_optimizer = (
            FlatAdam(network.to(self.device).parameters(), agent.learning_rate, agent.max_grad_norm)
            for network in (self.actor, self.critic)
        )

    def train(self, iterations: int, report: Report | None = None) -> None:
        while self.iteration < iterations:
            start = time.perf_counter()
            with one_torch_thread():
                rollout = self.collect()
            collected = time.perf_counter()
            figures = self.update(rollout)
            self.iteration += 1
            figures["time/collect"] = collected - start
            figures["time/update"] = time.perf_counter() - collected
            if report:
                report(figures)

    @torch.no_grad()
    def collect(self) -> Rollout:
        """Run the policy for `horizon` steps of every env."""
        env, actor, agent = self.env, self.actor, self.agent
        shape = agent.horizon, env.num_envs
        noise = torch.randn(*shape, len(actor.log_std), generator=self._generator).to(self.device)
        noise *= actor.log_std.exp()
        steps = []
        obs = env.get_observations()
        for step_noise in noise:
            seen = obs["policy"].to(self.device)
            flagged = actor.flagged(seen)
            actor_input = actor.reflect(seen, flagged)
            action = actor.network(actor.normalizer(actor_input)).add_(step_noise)
            critic_obs = obs[self._critic_group]
            obs, *outcome, extras = env.step(actor.reflect_action(action, flagged))
            final = extras["final_obs"]
            finals = final["policy"], final[self._critic_group]
            steps.append((seen, critic_obs, *finals, actor_input, action, *outcome))
        columns = [torch.cat(column).to(self.device) for column in zip(*steps, strict=True)]
        seen, critic_obs, final_seen, final_critic_obs, actor_input, actions, *outcome = columns

        critic_input = self.critic.reflect(critic_obs, actor.flagged(seen))
        values = self.critic(critic_input)
        final_values = self.critic(self.critic.reflect(final_critic_obs, actor.flagged(final_seen)))
        rewards, terminated, truncated = outcome
        by_step = (x.view(shape) for x in (rewards, values, final_values, terminated, truncated))
        advantages = advantages_of(*by_step, gamma=agent.gamma, lam=agent.lam).flatten()
        log_probs = actor.log_prob(actions - noise.flatten(0, 1), actions)
        return Rollout(
            actor_input, critic_input, actions, log_probs, advantages, advantages + values
        )

    def update(self, rollout: Rollout) -> dict[str, float]:
        """Some epochs of gradient steps on one rollout."""
        actor, critic, agent = self.actor, self.critic, self.agent
        critic.returns.update(rollout.returns[:, None])
        advantages = rollout.advantages - rollout.advantages.mean()
        samples = (
            actor.normalizer(rollout.actor_input),
            critic.normalizer(rollout.critic_input),
            rollout.actions,
            rollout.log_probs,
            advantages / (advantages.std(correction=0) + 1e-8),
            critic.returns(rollout.returns[:, None]),
        )
        for _ in range(agent.epochs):
            order = torch.randperm(len(advantages), generator=self._generator).to(self.device)
            last_epoch = [
                self._descend(*(column.index_select(0, batch) for column in samples))
                for batch in order.tensor_split(min(agent.minibatches, len(order)))
            ]
        policy_loss, value_loss, kl = torch.stack(last_epoch).mean(0).tolist()
        if not math.isfinite(policy_loss + value_loss):
            raise GaitwayError(
                f"the loss is not finite in iteration {self.iteration + 1}. "
                "Lower agent.learning_rate, or look for a reward or observation that is huge"
            )

        if agent.target_kl is not None:
            change = _clamp(
                math.sqrt(agent.target_kl / (kl + 1e-12)), 1 / _RATE_CHANGE, _RATE_CHANGE
            )
            self.actor_optimizer.rate = _clamp(self.actor_optimizer.rate * change, *_RATE_LIMITS)
        if agent.normalize:  # only now, so that the epochs saw what the rollout saw
            actor.normalizer.update(rollout.actor_input)
            critic.normalizer.update(rollout.critic_input)
        return {
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "policy/kl": kl,
            "policy/std": actor.log_std.detach().exp().mean().item(),
            "policy/learning_rate": self.actor_optimizer.rate,
        }

    def _descend(
        self,
        actor_input: Tensor,
        critic_input: Tensor,
        actions: Tensor,
        old_log_probs: Tensor,
        advantages: Tensor,
        returns: Tensor,
    ) -> Tensor:
        """One step of both networks. Returns the two losses and the KL from the old policy."""
        actor, clip = self.actor, self.agent.clip
        log_ratio = actor.log_prob(actor.network(actor_input), actions) - old_log_probs
        ratio = log_ratio.exp()
        gain = torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
        policy_loss = -gain.mean()
        if self.agent.entropy:
            policy_loss = policy_loss - self.agent.entropy * actor.log_std.sum()
        self.actor_optimizer.minimize(policy_loss)

        value_loss = nn.functional.mse_loss(self.critic.network(critic_input), returns)
        self.critic_optimizer.minimize(value_loss)
        with torch.no_grad():
            return torch.stack([policy_loss, value_loss, (ratio - 1 - log_ratio).mean()])

    def _parts(self) -> dict[str, Any]:
        names = "actor", "critic", "actor_optimizer", "critic_optimizer"
        return {name: getattr(self, name) for name in names}

    def state_dict(self) -> dict[str, Any]:
        state = {name: dict(part.state_dict()) for name, part in self._parts().items()}
        return copy.deepcopy(
            state | {"iteration": self.iteration, "generator": self._generator.get_state()}
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.iteration = state["iteration"]
        self._generator.set_state(state["generator"].cpu())

    def policy(self) -> nn.Module:
        return copy.deepcopy(self.actor).cpu().eval().requires_grad_(False)


def _width(space: spaces.Space[Any], name: str) -> int:
    if not isinstance(space, spaces.Box) or len(space.shape) != 1 or space.dtype != "float32":
        raise InputError(f"gaitway's PPO needs {name} to be a vector of floats, not {space}")
    return space.shape[0]


def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
