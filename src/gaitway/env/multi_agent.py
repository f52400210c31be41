"""The base class of hand-written envs with several agents."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.env.contract import Observations, Step
from gaitway.env.direct import DirectEnv
from gaitway.env.parts import Parts, joint_space, require_agents
from gaitway.env.tree import leaves, space_of
from gaitway.errors import InputError


class MultiAgentEnv(DirectEnv):
    """A `DirectEnv` whose hooks are by agent: `advance_agents`, `observe_agents`, `reward_agents`.

    It is its own single-agent form. The `policy` group and the action are the agents' side by
    side, the reward is their sum, and the `critic` group is the global state. `PerAgentEnv` gives
    the same steps as dicts by agent. An episode ends for all agents at once.
    """

    observation_layout: Parts
    """Where each agent's observation is in the `policy` group."""

    def __init__(
        self,
        num_envs: int,
        device: str | torch.device,
        seed: int,
        *,
        control_dt: float,
        episode_seconds: float,
        action_spaces: Mapping[str, spaces.Space[Any]],
        is_finite_horizon: bool = False,
    ) -> None:
        super().__init__(
            num_envs,
            device,
            seed,
            control_dt=control_dt,
            episode_seconds=episode_seconds,
            action_space=joint_space(action_spaces),
            is_finite_horizon=is_finite_horizon,
        )
        self.possible_agents = list(action_spaces)
        self.action_layout = Parts("actions", action_spaces)

    @abstractmethod
    def advance_agents(self, actions: dict[str, Tensor]) -> None:
        """Simulate one control step. Each action is finite and inside its agent's space."""

    @abstractmethod
    def observe_agents(self) -> dict[str, Tensor]:
        """What each agent sees of the present state. It must change nothing."""

    @abstractmethod
    def reward_agents(self) -> dict[str, dict[str, Tensor]]:
        """Each agent's reward in named parts, each of shape (num_envs,)."""

    def observe_state(self) -> Tensor | None:
        """The global state, for critics. With None, it is all agents' observations."""
        return None

    def advance(self, action: Tensor) -> None:
        self.advance_agents(self.action_layout.split(action))

    def observe(self) -> Observations:
        self._seen, state = self.observe_agents(), self.observe_state()
        if not hasattr(self, "observation_layout"):
            self._learn_observations()
        joint = self.observation_layout.join(self._seen, self.num_envs, self.device).float()
        return {"policy": joint} if state is None else {"policy": joint, "critic": state}

    def rewards(self) -> dict[str, Tensor]:
        earned = self.reward_agents()
        require_agents("rewards", earned, self.action_layout.spaces)
        for agent, parts in earned.items():
            if not isinstance(parts, dict):
                raise InputError(f"rewards.{agent}: must be a dict of tensors by name")
        self._term_counts = {agent: len(parts) for agent, parts in earned.items()}
        terms = {f"{agent}/{k}": v for agent, parts in earned.items() for k, v in parts.items()}
        if hasattr(self, "statistics"):  # before that, the terms are only being checked
            self._earned = self._lines(terms)  # a copy, since a term may be a buffer that is reset
        return terms

    def step(self, action: Tensor) -> Step:
        """As any env's, with each agent's own reward in `extras["agent_rewards"]`."""
        if isinstance(action, Mapping):
            raise InputError("action: is a dict. To step by agent, use gaitway.PerAgentEnv(env)")
        return super().step(action)

    def _step(self, action: Tensor) -> Step:
        step = super()._step(action)
        extras, counts = step[4], self._term_counts
        lines = (self._earned * self.reward_weights).masked_fill_(extras["diverged"], 0)
        own = dict(zip(counts, lines.split(list(counts.values())), strict=True))
        extras["agent_rewards"] = {agent: own[agent].sum(0) for agent in self.possible_agents}
        return step

    def _learn_observations(self) -> None:
        require_agents("observations", self._seen, self.action_layout.spaces)
        for agent, seen in self._seen.items():
            if not isinstance(seen, Tensor):
                kind = type(seen).__name__
                raise InputError(f"observations.{agent}: must be one tensor, not a {kind}")
        found = {agent: space_of(self._seen[agent].float()) for agent in self.possible_agents}
        self.observation_layout = Parts("observations", found)

    def _observation_parts(self, observations: Observations) -> Iterator[tuple[str, Tensor]]:
        yield from leaves(self._seen, "observations")
        yield from super()._observation_parts(observations)


def state_of(groups: Mapping[str, Any]) -> Any:
    """The global state, among a multi-agent env's observation groups or their spaces."""
    return groups.get("critic", groups["policy"])
