"""The env that gaitway's trainers hand to another library's adapter."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from gaitway.env import Env, Observations, Step
from gaitway.env.contract import Rows
from gaitway.env.tree import space_of
from gaitway.rl.frame import Frame


class FlatView(Env):
    """`env` through `frame`: the groups and the action are flat and mirrored, for any library.

    It neither resets nor closes `env`. Libraries reset whenever they start, which would lose the
    episodes of a resumed run. `arrange` turns the rows of a group with images into other groups.
    """

    def __init__(
        self,
        env: Env,
        frame: Frame,
        stepped: Callable[[Tensor], None],
        arrange: Callable[[str, Tensor], Observations] = lambda group, rows: {group: rows},
    ) -> None:
        self._env, self._stepped, self._arrange = env, stepped, arrange
        self.num_envs, self.device, self.step_dt = env.num_envs, env.device, env.step_dt
        self.max_episode_length = env.max_episode_length
        self.episode_length_buf = env.episode_length_buf
        self.is_finite_horizon = env.is_finite_horizon
        self._frame = frame.on(env.device)
        self._flagged: Tensor | None = None
        self.single_observation_space = space_of(self.get_observations())
        self.single_action_space = frame.actions.space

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
        groups: dict[str, Any] = {"policy": seen}
        if frame.has_critic:
            groups["critic"] = frame.for_critic(obs)
        for group in frame.with_images:
            groups |= self._arrange(group, groups[group])
        return groups, flagged
