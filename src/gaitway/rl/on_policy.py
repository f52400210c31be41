"""What gaitway's own learners share: the actor, running it, and its clipped update."""

import copy
import time
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from gaitway import ranks
from gaitway.env import Observations
from gaitway.env.devices import one_torch_thread, torch_threads
from gaitway.env.transfer import moved
from gaitway.rl.crew import Crew
from gaitway.rl.fitting import Columns, Fit, PolicyFit
from gaitway.rl.memory import forget
from gaitway.rl.networks import Actor, Network
from gaitway.rl.policy import Policy
from gaitway.rl.replayed import Replayed
from gaitway.rl.trainer import Trainer

Samples: TypeAlias = dict[str, Tensor]
"""Tensors over (steps, envs), as the networks see them. A "…_state" is each env's at the start,
and only what is in the "mask" counts, if there is one.
"""

Watch: TypeAlias = Callable[[Observations, Observations, Tensor, Tensor], bool]
"""Is given each step's first and final observations, and its two flags."""


class OnPolicy(Trainer):
    def build(self) -> None:
        # Everything random is drawn on the CPU, so a checkpoint can move between devices.
        self._generator = torch.Generator()
        self.crew = Crew(self.device)
        self.fits: list[Fit] = []
        self.acting = Replayed("The policy", self._act, self.device)
        self.updating = Replayed("The update", self._descend, self.device)
        self.states: dict[str, Tensor] = {}
        """Each network's memory of the episodes under way."""
        with torch.random.fork_rng(devices=[]), one_torch_thread():
            torch.default_generator.manual_seed(self.seed)
            self.build_networks()
            self._generator.set_state(torch.get_rng_state())

    def build_networks(self) -> None:
        agent, frame = self.agent, self.frame
        self.actor = Actor.of(frame.policy, frame.actions, agent).to(self.device)
        self.fits.append(PolicyFit(self.actor, agent))
        self.actor_optimizer = self.fits[-1].optimizer
        self.states["actor"] = self.blank_state(self.actor)

    def blank_state(self, network: Network) -> Tensor:
        return torch.zeros(self.env.num_envs, network.state_size, device=self.device)

    def iterate(self) -> dict[str, float]:
        start = time.perf_counter()
        with torch.no_grad():
            samples = self.collect()
        return {"time/collect": time.perf_counter() - start} | self.update(samples)

    @abstractmethod
    def collect(self) -> Samples:
        """One iteration's samples, with their "advantages"."""

    @torch_threads(1)  # or idle workers would spin on the cores that physics needs
    def roll(self, count: int, goes_on: Watch) -> Samples:
        """Run the policy for `count` steps of every env, or until `goes_on` says no."""
        env, actor, frame = self.env, self.actor, self.frame
        state = first_state = self.states["actor"]
        obs, rows, endings = env.get_observations(), [], []
        ended = torch.zeros(env.num_envs, dtype=torch.bool, device=env.device)
        for noise in actor.noise(count, env.num_envs, self._generator):
            news = {"seen": frame.policy(obs["policy"])}
            if actor.state_size:
                news["ended"] = ended
            acted = self.acting(moved(news, self.device) | {"state": state, "noise": noise})
            state, action = acted["state"], moved(acted["given"], ended.device)
            next_obs, reward, terminated, truncated, extras = env.step(frame.actions.shaped(action))
            if actor.state_size:
                ended = terminated | truncated
            rows.append((acted["seen"], acted["output"], acted["action"]))
            endings.append((reward, terminated, truncated))
            if not goes_on(obs, extras["final_obs"], terminated, truncated):
                break
            obs = next_obs
        self.states["actor"] = forget(state, ended)
        seen, outputs, actions, rewards, terminated, truncated = (
            torch.stack(column).to(self.device)
            for table in (rows, endings)
            for column in zip(*table, strict=True)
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

    def _act(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        actor, state = self.actor, given["state"]
        seen, flagged = self.frame.one_sided(given["seen"])
        if actor.state_size:
            state = forget(state, given["ended"])
        output, state = actor.step(actor.normalizer(seen), state)
        action = actor.likeliest(output + given["noise"])
        for_env = self.frame.both_sided(action, flagged)
        return {"seen": seen, "output": output, "action": action, "given": for_env, "state": state}

    def update(self, samples: Samples) -> dict[str, float]:
        """Some epochs of gradient steps."""
        actor, agent, seen = self.actor, self.agent, samples["actor_input"]
        columns = self._columns(samples | {"actor_input": actor.normalizer(seen)})
        count, weight = len(columns["actions"]), torch.ones((), device=self.device)
        self._batches = min(agent.minibatches, count)
        if "mask" in samples:  # each process has its own number of samples, and as many steps
            kept = samples["mask"].sum().float()
            weight = kept / ranks.mean(kept.clone())
            self._batches = min(self._batches, self.env.num_envs)
        orders = [torch.randperm(count, generator=self._generator) for _ in range(agent.epochs)]
        given: dict[str, Any] = {
            "columns": columns,
            "orders": torch.stack(orders).to(self.device),
            "weight": weight,
        }
        if agent.optimizer == "kfac":  # apart, as no CUDA graph can hold a matrix's inversion
            self._each_fit(columns, lambda fit: fit.survey(columns, given["orders"][0]))
        # A graph has one shape, and exchanges nothing with other processes.
        is_regular = "mask" not in samples and ranks.count() == 1
        means = ranks.mean(self.updating(given) if is_regular else self._descend(given))
        names = [name for fit in self.fits for name in fit.figures]
        figures = dict(zip(names, means.tolist(), strict=True))
        self.actor_optimizer.rate = self.adapted(self.actor_optimizer.rate, figures["policy/kl"])
        if agent.normalize:  # only now, so that the epochs saw what the rollout saw
            actor.normalizer.update(
                seen[samples["mask"]] if "mask" in samples else seen.flatten(0, 1)
            )
        return figures | actor.figures() | {"policy/learning_rate": self.actor_optimizer.rate}

    def _columns(self, samples: Samples) -> Columns:
        """With what minibatches are drawn from first: samples or, for a memory, whole envs."""
        states = {name: x for name, x in samples.items() if name.endswith("_state")}
        rest = {name: x for name, x in samples.items() if name not in states}
        if self.actor.state_size:
            return states | {name: x.transpose(0, 1).contiguous() for name, x in rest.items()}
        mask = rest.pop("mask", None)
        del rest["ended"]
        return {name: x.flatten(0, 1) if mask is None else x[mask] for name, x in rest.items()}

    def _descend(self, given: dict[str, Any]) -> Tensor:
        columns, orders, weight = given["columns"], given["orders"], given["weight"]
        return torch.cat(
            self._each_fit(columns, lambda fit: fit.epochs(columns, orders, self._batches, weight))
        )

    def _each_fit(self, columns: Columns, job: Callable[[Fit], Any]) -> list[Any]:
        work = self.fits[0].work * columns["log_probs"].numel() / self._batches
        return self.crew.run([partial(job, fit) for fit in self.fits], work)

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

    def close(self) -> None:
        self.crew.close()
