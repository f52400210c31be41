"""What gaitway's own learners share: the actor, running it, and its clipped update."""

import copy
import time
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor

from gaitway import ranks
from gaitway.env import Observations
from gaitway.env.devices import one_torch_thread
from gaitway.rl.adam import FlatAdam
from gaitway.rl.memory import forget
from gaitway.rl.networks import Actor, Network
from gaitway.rl.policy import Policy
from gaitway.rl.trainer import Trainer

Samples: TypeAlias = dict[str, Tensor]
"""Tensors over (steps, envs), as the networks see them. A "…_state" is each env's at the start,
and only what is in the "mask" counts, if there is one.
"""

Watch: TypeAlias = Callable[[Observations, Observations, Tensor, Tensor], bool]
"""Is given each step's first and final observations, and its two flags."""

_FARTHEST = 5.0  # in log-probability, from the reference


class OnPolicy(Trainer):
    def build(self) -> None:
        # Everything random is drawn on the CPU, so a checkpoint can move between devices.
        self._generator = torch.Generator()
        self._weight: Tensor | None = None
        self.states: dict[str, Tensor] = {}
        """Each network's memory of the episodes under way."""
        with torch.random.fork_rng(devices=[]), one_torch_thread():
            torch.default_generator.manual_seed(self.seed)
            self.build_networks()
            self._generator.set_state(torch.get_rng_state())

    def build_networks(self) -> None:
        agent, frame = self.agent, self.frame
        self.actor = Actor.of(frame.policy, frame.actions, agent).to(self.device)
        self.actor_optimizer = FlatAdam(
            self.actor.parameters(), agent.learning_rate, agent.max_grad_norm
        )
        self.states["actor"] = self.blank_state(self.actor)

    def blank_state(self, network: Network) -> Tensor:
        return torch.zeros(self.env.num_envs, network.state_size, device=self.device)

    def iterate(self) -> dict[str, float]:
        start = time.perf_counter()
        with torch.no_grad(), one_torch_thread():
            samples = self.collect()
        return {"time/collect": time.perf_counter() - start} | self.update(samples)

    @abstractmethod
    def collect(self) -> Samples:
        """One iteration's samples, with their "advantages"."""

    def roll(self, count: int, goes_on: Watch) -> Samples:
        """Run the policy for `count` steps of every env, or until `goes_on` says no."""
        env, actor, frame = self.env, self.actor, self.frame
        state = first_state = self.states["actor"]
        obs, rows = env.get_observations(), []
        for noise in actor.noise(count, env.num_envs, self._generator):
            seen, flagged = frame.for_actor(obs)
            output, state = actor.step(actor.normalizer(seen), state)
            action = actor.likeliest(output + noise)
            next_obs, reward, terminated, truncated, extras = env.step(
                frame.for_env(action, flagged)
            )
            if actor.state_size:
                state = forget(state, terminated | truncated)
            rows.append((seen, output, action, reward, terminated, truncated))
            if not goes_on(obs, extras["final_obs"], terminated, truncated):
                break
            obs = next_obs
        self.states["actor"] = state
        seen, outputs, actions, rewards, terminated, truncated = (
            torch.stack(column).to(self.device) for column in zip(*rows, strict=True)
        )
        if env.is_finite_horizon:
            terminated |= truncated
        return {
            "actor_input": seen,
            "actor_state": first_state,
            "actions": actions,
            "log_probs": actor.log_prob(outputs, actions),
            "rewards": rewards,
            "terminated": terminated,
            "ended": terminated | truncated,
        }

    def update(self, samples: Samples) -> dict[str, float]:
        """Some epochs of gradient steps."""
        actor, agent, seen = self.actor, self.agent, samples["actor_input"]
        columns = self._columns(samples | {"actor_input": actor.normalizer(seen)})
        count, batches = len(columns["actions"]), agent.minibatches
        if "mask" in samples:  # each process has its own number of samples, and as many steps
            kept = samples["mask"].sum().float()
            self._weight = kept / ranks.mean(kept.clone())
            batches = min(batches, self.env.num_envs)
        for _ in range(agent.epochs):
            order = torch.randperm(count, generator=self._generator).to(self.device)
            last_epoch = [
                self.descend({name: x.index_select(0, batch) for name, x in columns.items()})
                for batch in order.tensor_split(min(batches, count))
            ]
        means = torch.stack([torch.stack(list(step.values())) for step in last_epoch]).mean(0)
        figures = dict(zip(last_epoch[0], ranks.mean(means).tolist(), strict=True))
        self.actor_optimizer.rate = self.adapted(self.actor_optimizer.rate, figures["policy/kl"])
        if agent.normalize:  # only now, so that the epochs saw what the rollout saw
            actor.normalizer.update(
                seen[samples["mask"]] if "mask" in samples else seen.flatten(0, 1)
            )
        return figures | actor.figures() | {"policy/learning_rate": self.actor_optimizer.rate}

    def _columns(self, samples: Samples) -> Samples:
        """With what minibatches are drawn from first: samples or, for a memory, whole envs."""
        states = {name: x for name, x in samples.items() if name.endswith("_state")}
        rest = {name: x for name, x in samples.items() if name not in states}
        if self.actor.state_size:
            return states | {name: x.transpose(0, 1).contiguous() for name, x in rest.items()}
        mask = rest.pop("mask", None)
        del rest["ended"]
        return {name: x.flatten(0, 1) if mask is None else x[mask] for name, x in rest.items()}

    def descend(self, batch: Samples) -> dict[str, Tensor]:
        """One gradient step. Returns figures, the KL from the old policy among them."""
        actor, agent, advantages = self.actor, self.agent, batch["advantages"]
        output = actor.replay(batch["actor_input"], batch.get("actor_state"), batch.get("ended"))
        log_ratio = actor.log_prob(output, batch["actions"]) - batch["log_probs"]
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - agent.clip, 1 + agent.clip)
        gain = torch.minimum(ratio * advantages, clipped * advantages)
        if agent.entropy:
            gain = gain + agent.entropy * actor.entropy(output)
        if "reference_log_probs" in batch:
            gap = batch["reference_log_probs"] - batch["log_probs"] - log_ratio
            near = gap.clamp(max=_FARTHEST)  # beyond which it goes on straight, and cannot overflow
            gain = gain - agent.grpo.kl * (near.exp() * (1 + gap - near) - gap - 1)
        loss = -_mean(gain, batch.get("mask"))
        self.actor_optimizer.minimize(loss if self._weight is None else loss * self._weight)
        with torch.no_grad():
            return {
                "loss/policy": loss.detach(),
                "policy/kl": _mean(ratio - 1 - log_ratio, batch.get("mask")),
            }

    def parts(self) -> dict[str, Any]:
        """What is saved through its own `state_dict`."""
        return {"actor": self.actor, "actor_optimizer": self.actor_optimizer}

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {name: dict(x.state_dict()) for name, x in self.parts().items()}
        state |= {"iteration": self.iteration, "generator": self._generator.get_state()}
        return copy.deepcopy(state | ({"states": self.states} if self.actor.state_size else {}))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts().items():
            self.load_part(part, state[name])
        self.iteration = state["iteration"]
        if "generator" in state:  # which is one process's own, as the memories are
            self._generator.set_state(state["generator"].cpu())
        self.states |= {name: x.to(self.device) for name, x in state.get("states", {}).items()}

    @staticmethod
    def load_part(part: Any, state: dict[str, Any]) -> None:
        """A checkpoint may also hold the task's mirrors, which the frame has from the task."""
        part.load_state_dict({key: x for key, x in state.items() if "reflect" not in key})

    def policy(self) -> Policy:
        return Policy(self.frame, self.actor, self.actor.state_size)


def _mean(values: Tensor, mask: Tensor | None) -> Tensor:
    return values.mean() if mask is None else values.where(mask, 0).sum() / mask.sum()
