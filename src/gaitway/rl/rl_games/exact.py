"""RL Games' agents with exact time-outs."""

from typing import Any

from rl_games.algos_torch.a2c_continuous import A2CAgent
from rl_games.algos_torch.a2c_discrete import DiscreteA2CAgent
from rl_games.algos_torch.sac_agent import SACAgent
from rl_games.common.a2c_common import A2CBase
from torch import Tensor

from gaitway.errors import InputError
from gaitway.rl.adapter import is_unbounded
from gaitway.rows import maybe_any


class _ExactA2C(A2CBase):
    """Adds the discounted value of a time-out's final observation to its shaped reward."""

    rewards_shaper: Any

    def __init__(self, base_name: str, params: dict[str, Any]) -> None:
        super().__init__(base_name, params)
        self.value_bootstrap = False  # which would use the state before the step
        self._bonus: Tensor | float = 0.0
        shape = self.rewards_shaper
        self.rewards_shaper = lambda rewards: shape(rewards) + self._bonus

    def get_values(self, obs: dict[str, Tensor]) -> Tensor:
        critic = self.central_value_net if self.has_central_value else self
        memory = critic.rnn_states  # which a central critic would advance, though no step is taken
        values = super().get_values(obs)
        critic.rnn_states = memory
        return values

    def env_step(self, actions: Tensor) -> Any:
        *outcome, infos = super().env_step(actions)
        self._bonus = 0.0
        if maybe_any(infos["time_outs"]):
            values = self.get_values(infos["final_obs"])
            self._bonus = (self.gamma * values).where(infos["time_outs"][:, None], 0)
        return *outcome, infos


class ExactA2CAgent(_ExactA2C, A2CAgent):
    pass


class ExactDiscreteA2CAgent(_ExactA2C, DiscreteA2CAgent):
    pass


class ExactSACAgent(SACAgent):
    """Stores an ended episode's final observation as the next one."""

    def __init__(self, base_name: str, params: dict[str, Any]) -> None:
        super().__init__(base_name, params)
        if is_unbounded(self.env_info["action_space"]):
            raise InputError("SAC needs bounded actions: give the wrapper a finite clip_actions")
        self.value_bootstrap = True  # which keeps a time-out from counting as a termination
        add = self.replay_buffer.add
        self.replay_buffer.add = lambda obs, action, reward, _, terminated: add(
            obs, action, reward, self._final_obs, terminated
        )

    def env_step(self, actions: Tensor) -> Any:
        *outcome, infos = super().env_step(actions)
        self._final_obs = infos["final_obs"]["obs"]
        return *outcome, infos


AGENTS: dict[str, Any] = {
    "a2c_continuous": ExactA2CAgent,
    "a2c_discrete": ExactDiscreteA2CAgent,
    "sac": ExactSACAgent,
}


def use_exact_time_outs(runner: Any) -> Any:
    """Make a `Runner` build the agents of this module. Returns it."""
    for name, agent in AGENTS.items():
        runner.algo_factory.register_builder(name, agent)
    return runner
