"""Proximal policy optimisation."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gaitway.env import Observations
from gaitway.env.tree import concatenate
from gaitway.rl.fitting import ValueFit
from gaitway.rl.networks import CACHED, Critic, moments
from gaitway.rl.on_policy import OnPolicy, Samples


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


class PPO(OnPolicy):
    """PPO. The critic sees the `critic` group, if the env has one."""

    def build_networks(self) -> None:
        super().build_networks()
        agent = self.agent
        self.critic = Critic(self.frame.critic, agent).to(self.device)
        self.fits.append(ValueFit(self.critic, agent))
        self.critic_optimizer = self.fits[-1].optimizer
        self.states["critic"] = self.blank_state(self.critic)

    def collect(self) -> Samples:
        steps: list[tuple[Observations, Observations]] = []

        def keep(obs: Observations, final_obs: Observations, *flags: Tensor) -> bool:
            steps.append((obs, final_obs))
            return True

        samples = self.roll(self.agent.horizon, keep)
        work = self.fits[-1].work * min(self.samples, CACHED)
        return self.crew.run([lambda: self._valued(samples, steps)], work)[0]

    def _valued(self, samples: Samples, steps: list[tuple[Observations, Observations]]) -> Samples:
        agent, critic = self.agent, self.critic
        seen, finals = map(self._critic_inputs, zip(*steps, strict=True))
        samples["critic_input"], samples["critic_state"] = seen, self.states["critic"]
        values, final_values, self.states["critic"] = critic.values(
            critic.normalizer(seen),
            critic.normalizer(finals),
            self.states["critic"],
            samples["ended"],
        )
        rewards, terminated = samples.pop("rewards"), samples.pop("terminated")
        truncated = samples["ended"] ^ terminated
        samples["advantages"] = advantages_of(
            rewards, values, final_values, terminated, truncated, gamma=agent.gamma, lam=agent.lam
        )
        samples["returns"] = samples["advantages"] + values
        return samples

    def _critic_inputs(self, observations: Sequence[Observations]) -> Tensor:
        groups = self.frame.read_for_critic
        joined = concatenate([{group: obs[group] for group in groups} for obs in observations])
        seen = self.frame.for_critic(joined)
        return seen.view(len(observations), self.env.num_envs, -1)

    def update(self, samples: Samples) -> dict[str, float]:
        critic, seen = self.critic, samples["critic_input"]
        critic.returns.update(samples["returns"].view(-1, 1))
        mean, variance, _ = moments(samples["advantages"].flatten())
        figures = super().update(
            samples
            | {
                "critic_input": critic.normalizer(seen),
                "advantages": (samples["advantages"] - mean) / (variance.sqrt() + 1e-8),
                "returns": critic.returns(samples["returns"][..., None]),
            }
        )
        self.critic_optimizer.rate = self.scheduled(self.critic_optimizer.rate)
        if self.agent.normalize:
            critic.normalizer.update(seen.flatten(0, 1))
        return figures

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"critic": self.critic, "critic_optimizer": self.critic_optimizer}
