"""RSL-RL's PPO with exact time-outs."""

from typing import Any

from rsl_rl.algorithms import PPO
from tensordict import TensorDict
from torch import Tensor

from gaitway.rows import maybe_any


class ExactPPO(PPO):
    """Bootstraps a time-out from its final observation, and not from the state before the step.

    Select it with `algorithm.class_name: "gaitway.rl.rsl_rl:ExactPPO"`.
    """

    def process_env_step(
        self, obs: TensorDict, rewards: Tensor, dones: Tensor, extras: dict[str, Any]
    ) -> Any:
        extras, slot, bonus = dict(extras), self.storage.step, None
        time_outs = extras.pop("time_outs").to(self.device)
        if maybe_any(time_outs):
            memory = self.critic.get_hidden_state()
            values = self.critic(extras["final_obs"].to(self.device)).detach()
            self.critic.reset(hidden_state=memory)
            bonus = (self.gamma * values).where(time_outs[:, None], 0)
        logged = super().process_env_step(obs, rewards, dones, extras)
        if bonus is not None:
            self.storage.rewards[slot] += bonus
        return logged
