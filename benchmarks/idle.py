"""An env that does nothing, to time what is around one."""

from itertools import cycle
from types import SimpleNamespace

import numpy as np
import torch
from gymnasium import spaces

from gaitway.env import Env
from gaitway.env.devices import find_device
from gaitway.env.state import State
from gaitway.env.statistics import EpisodeStatistics

ACTIONS = 12


class Idle(Env):
    """Every step gives the same tensors. Episodes of all ages last `length` steps, if given."""

    step_dt, is_finite_horizon = 0.02, False
    cfg = SimpleNamespace(is_finite_horizon=False)

    def __init__(self, num_envs, width, length=None, device="cpu"):
        self.num_envs, self.device = num_envs, find_device(device)
        self.max_episode_length = length or 10**6
        self.single_observation_space = spaces.Dict(policy=spaces.Box(-np.inf, np.inf, (width,)))
        self.single_action_space = spaces.Box(-1, 1, (ACTIONS,))
        with self.device:
            self.episode_length_buf = torch.arange(num_envs) * 7919 % self.max_episode_length
            self.obs_buf = {"policy": torch.randn(num_envs, width)}
            self.reward, self.never = torch.rand(num_envs), torch.zeros(num_envs, dtype=torch.bool)
        ends = [self.episode_length_buf == age for age in range(length or 0)]
        self._ends = cycle(ends or [self.never])
        self.statistics = EpisodeStatistics(State(), num_envs, self.device, "abcd", "", "ef")

    def step(self, action):
        return self.obs_buf, self.reward, self.never, next(self._ends), {"final_obs": self.obs_buf}

    def reset(self, seed=None, env_ids=None):
        return self.obs_buf, {}

    def get_observations(self):
        return self.obs_buf
