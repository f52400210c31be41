"""A ManiSkill task that needs no asset and no renderer: push a puck to the origin."""

import gymnasium
import sapien
import torch
from mani_skill.envs.sapien_env import BaseEnv
from mani_skill.utils.registration import register_env
from mani_skill.utils.structs import Pose


@register_env("Puck-v0", max_episode_steps=20)
class Puck(BaseEnv):
    SUPPORTED_ROBOTS = ("none",)

    def __init__(self, *args, radius=0.05, noise=0.0, **kwargs):
        self.radius, self.noise, self.past = radius, noise, torch.zeros(1, 3)
        self.single_action_space = self.action_space = gymnasium.spaces.Box(-1, 1, (1,))
        self._orig_single_action_space = self.single_action_space
        super().__init__(*args, robot_uids="none", render_backend="none", **kwargs)

    def _load_agent(self, options):
        self.agent = None

    def _load_lighting(self, options):
        pass

    def _load_scene(self, options):
        builder = self.scene.create_actor_builder()
        builder.add_sphere_collision(radius=0.05)
        builder.initial_pose = sapien.Pose()
        self.puck = builder.build("puck")
        self.puck.set_disable_gravity(True)

    def _initialize_episode(self, env_idx, options):
        start = 0.3 + 0.2 * torch.rand(()).item()
        self.puck.set_pose(Pose.create_from_pq(torch.tensor([[start, 0.0, 0.0]])))
        self.past[:] = start

    def _step_action(self, action):
        self.puck.set_linear_velocity(torch.tensor([[float(action.flatten()[0]), 0.0, 0.0]]))
        for _ in range(self._sim_steps_per_control):
            self.scene.step()
        self.past[:] = torch.cat([self.past[:, 1:], self.puck.pose.p[:, :1]], 1)
        return action

    def evaluate(self):
        return {"success": self.puck.pose.p[:, 0].abs() < self.radius}

    def _get_obs_agent(self):
        return {}

    def _get_obs_extra(self, info):
        return {"past": self.past + self.noise * float(self._episode_rng.randn())}

    def compute_normalized_dense_reward(self, obs, action, info):
        return -self.puck.pose.p[:, 0].abs()

    def get_state_dict(self):
        return self.scene.get_sim_state() | {"past": self.past.clone()}

    def set_state_dict(self, state, env_idx=None):
        self.past[:] = state["past"]
        self.scene.set_sim_state({"actors": state["actors"]}, env_idx)
