"""What each adapter adds to a step, beside Isaac Lab's own, over an env that does nothing.

For Isaac Lab's, give `--isaac-lab` a folder that holds its `isaaclab_rl` package, which
`make bench` takes from its wheel. Their check that the env is Isaac Lab's is turned off.
"""

import argparse
import statistics
import sys
import time
import warnings
from importlib import import_module
from types import ModuleType, SimpleNamespace

import numpy as np
import torch
from gymnasium import spaces

from gaitway.env import Env
from gaitway.env.state import State
from gaitway.env.statistics import EpisodeStatistics

ACTIONS, STEPS, ROUNDS = 12, 250, 9


class Idle(Env):
    """Gives the same tensors at every step. Episodes of all ages last `length` steps."""

    step_dt, is_finite_horizon = 0.02, False
    cfg = SimpleNamespace(is_finite_horizon=False)

    def __init__(self, num_envs, width, length):
        self.num_envs, self.device, self.max_episode_length = num_envs, torch.device("cpu"), length
        self.episode_length_buf = torch.arange(num_envs) * 7919 % length
        self.single_observation_space = spaces.Dict(policy=spaces.Box(-np.inf, np.inf, (width,)))
        self.single_action_space = spaces.Box(-1, 1, (ACTIONS,))
        self.obs_buf, self.reward = {"policy": torch.zeros(num_envs, width)}, torch.zeros(num_envs)
        self.never = torch.zeros(num_envs, dtype=torch.bool)
        self.ends, self.steps = [self.episode_length_buf == age for age in range(length)], 0
        self.statistics = EpisodeStatistics(State(), num_envs, self.device, "abcd", "", "ef")

    def step(self, action):
        self.steps += 1
        ended = self.ends[self.steps % self.max_episode_length]
        return self.obs_buf, self.reward, self.never, ended, {"final_obs": self.obs_buf}

    def reset(self, seed=None, env_ids=None):
        return self.obs_buf, {}

    def get_observations(self):
        return self.obs_buf


def stepper(name, adapter, action):
    """One step as the library takes it, holding the last one's results as the library does."""
    held = [adapter.reset()]
    if name.startswith("TorchRL"):
        method = adapter.step_and_maybe_reset

        def step():
            held[0] = method(held[0].set("action", action))[1]
    else:
        given = action.numpy() if name.startswith("SB3") else action

        def step():
            held[0] = adapter.step(given)

    return step


def microseconds(steppers):
    """The median of some rounds, in which they take turns."""
    rounds = [[] for _ in steppers]
    for _ in range(ROUNDS):
        for step, times in zip(steppers, rounds, strict=True):
            start = time.perf_counter()
            for _ in range(STEPS):
                step()
            times.append((time.perf_counter() - start) / STEPS * 1e6)
    return [statistics.median(times) for times in rounds]


def makers(isaac_lab):
    def ours(module, name, **settings):
        return lambda env: getattr(import_module(f"gaitway.rl.{module}"), name)(env, **settings)

    def theirs(module, name, **settings):
        if isaac_lab:
            return lambda env: getattr(import_module(f"isaaclab_rl.{module}"), name)(
                env, **settings
            )
        return None

    if isaac_lab:
        for package in "isaaclab_rl", "isaaclab_rl.torchrl":  # without their own imports
            sys.modules[package] = ModuleType(package)
            sys.modules[package].__path__ = [f"{isaac_lab}/{package.replace('.', '/')}"]
        sys.modules["isaaclab_rl.utils.env_types"] = SimpleNamespace(
            check_env_type=lambda env: None
        )
    sb3 = "sb3", "Sb3VecEnvWrapper"
    return {
        "RSL-RL": [ours("rsl_rl", "RslRlVecEnvWrapper")],
        "RL Games": [ours("rl_games", "RlGamesVecEnvWrapper")],
        "skrl": [ours("skrl", "SkrlVecEnvWrapper")],
        "SB3": [ours(*sb3), theirs(*sb3)],
        "SB3, all infos": [ours(*sb3, fast_variant=False), theirs(*sb3, fast_variant=False)],
        "TorchRL": [
            ours("torchrl", "TorchRLWrapper"),
            theirs("torchrl.vecenv_wrapper", "IsaacLabTorchRLWrapper"),
        ],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isaac-lab", metavar="FOLDER")
    parser.add_argument("--num-envs", nargs="+", type=int, default=[64, 4096])
    parser.add_argument("--width", type=int, default=48, help="of an observation")
    parser.add_argument("--length", type=int, default=500, help="of an episode")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for num_envs in args.num_envs:
        action = torch.zeros(num_envs, ACTIONS)
        for name, pair in makers(args.isaac_lab).items():
            envs = [make(Idle(num_envs, args.width, args.length)) for make in pair if make]
            ours, *peer = microseconds([stepper(name, env, action) for env in envs])
            beside = (
                f"   Isaac Lab's {peer[0]:8.1f} µs   {ours / peer[0]:.2f} of it" if peer else ""
            )
            print(f"{name:15} {num_envs:6} envs {ours:8.1f} µs{beside}", flush=True)
