"""A multi-agent env with dicts by agent, as PettingZoo's parallel envs and Isaac Lab have them."""

from collections.abc import Mapping
from typing import Any, Self, TypeAlias

from torch import Tensor

from gaitway.env.contract import Observations, Rows
from gaitway.env.foreign import as_env
from gaitway.env.multi_agent import MultiAgentEnv, state_of
from gaitway.env.tree import tree_map
from gaitway.errors import InputError

ByAgent: TypeAlias = dict[str, Tensor]


class PerAgentEnv:
    """A view with no state of its own. `env` is the single-agent form, and both may be stepped."""

    def __init__(self, env: Any) -> None:
        env = as_env(env)
        if not isinstance(env, MultiAgentEnv):
            raise InputError(f"a {type(env).__name__} is not a MultiAgentEnv")
        self.env, self.num_envs, self.device = env, env.num_envs, env.device
        self.possible_agents, self.agents = list(env.possible_agents), list(env.possible_agents)
        self.num_agents = self.max_num_agents = len(self.agents)
        self.observation_spaces = dict(env.observation_layout.spaces)
        self.action_spaces = dict(env.action_layout.spaces)
        self.state_space = state_of(env.single_observation_space.spaces)

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def step(
        self, actions: Mapping[str, Tensor]
    ) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, dict[str, Any]]:
        """Observations, rewards, the two flags, and extras.

        `extras[agent]["final_obs"]` and `extras["final_state"]` are what each row shows before any
        reset, on every step.
        """
        action = self.env.action_layout.join(actions, self.num_envs, self.device)
        obs, _, terminated, truncated, extras = self.env.step(action)
        final, rewards = extras.pop("final_obs"), extras.pop("agent_rewards")
        extras["final_state"] = tree_map(Tensor.clone, state_of(final))
        extras |= {agent: {"final_obs": seen} for agent, seen in self._split(final).items()}
        return self._split(obs), rewards, self._each(terminated), self._each(truncated), extras

    def reset(
        self, seed: int | None = None, env_ids: Rows | None = None
    ) -> tuple[ByAgent, dict[str, Any]]:
        obs, extras = self.env.reset(seed, env_ids)
        return self._split(obs), extras | {agent: {} for agent in self.agents}

    def get_observations(self) -> ByAgent:
        return self._split(self.env.get_observations())

    def state(self) -> Tensor:
        """The global state that goes with the last observations."""
        return state_of(self.env.get_observations())

    def close(self) -> None:
        self.env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.env!r}>"

    def _split(self, obs: Observations) -> ByAgent:
        return tree_map(Tensor.contiguous, self.env.observation_layout.split(obs["policy"]))

    def _each(self, flag: Tensor) -> ByAgent:
        return {agent: flag.clone() for agent in self.agents}
