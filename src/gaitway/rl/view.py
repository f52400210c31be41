"""The env that gaitway's trainers hand to another library's adapter."""

from collections.abc import Callable
from typing import Any

from gymnasium import spaces
from torch import Tensor

from gaitway.env import Env, Observations, Step
from gaitway.env.contract import Rows
from gaitway.rl.frame import Frame


class FlatView(Env):
    """`env` through `frame`: the groups and the action are flat and mirrored, for any library.

    It neither resets nor closes `env`. Libraries reset whenever they start, which would lose the
    episodes of a resumed run.
    """

    def __init__(self, env: Env, frame: Frame, stepped: Callable[[Tensor], None]) -> None:
        self._env, self._stepped = env, stepped
        self.num_envs, self.device, self.step_dt = env.num_envs, env.device, env.step_dt
        self.max_episode_length = env.max_episode_length
        self.episode_length_buf = env.episode_length_buf
        self.is_finite_horizon = env.is_finite_horizon
        self._frame = frame.on(env.device)
        groups = {"policy": frame.policy.space, frame.critic_group: frame.critic.space}
        self.single_observation_space = spaces.Dict(list(groups.items()))
        self.single_action_space = frame.actions.space
        self._flagged = self._flat(env.get_observations())[1]

    def step(self, action: Tensor) -> Step:
        obs, reward, terminated, truncated, extras = self._env.step(
            self._frame.for_env(action, self._flagged)
        )
        final_obs, _ = self._flat(extras["final_obs"])
        obs, self._flagged = self._flat(obs)
        self._stepped(terminated | truncated)
        return obs, reward, terminated, truncated, {"final_obs": final_obs}

    def reset(
        self, seed: int | None = None, env_ids: Rows | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        return self.get_observations(), {}

    def get_observations(self) -> Observations:
        obs, self._flagged = self._flat(self._env.get_observations())
        return obs

    def _flat(self, obs: Observations) -> tuple[Observations, Tensor | None]:
        frame = self._frame
        seen, flagged = frame.for_actor(obs)
        critic = {"critic": frame.for_critic(obs)} if frame.has_critic else {}
        return {"policy": seen} | critic, flagged
