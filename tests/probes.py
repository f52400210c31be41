"""Envs that show what an adapter or a learner does with what it is given."""

import numpy as np
import torch
from gymnasium import spaces
from samples import Counter

from gaitway import Agent, DirectEnv
from gaitway.config import Sac
from gaitway.rl import LIBRARIES
from gaitway.rl.libraries import MULTI_AGENT
from gaitway.rows import put

OUTSIDE = [name for name in LIBRARIES if name != "gaitway"]
LEARNERS = [
    (name, algo)
    for name, library in LIBRARIES.items()
    for algo in library.trainers
    if algo not in MULTI_AGENT
]
UNBOUNDED = spaces.Box(-np.inf, np.inf, (1,))


def tiny(**settings):
    defaults = {"horizon": 4, "hidden": (8,), "epochs": 1, "minibatches": 1, "memory_size": 6}
    sac = Sac(batch_size=8, buffer_size=400, warmup_steps=3)
    return Agent(**defaults | {"sac": sac} | settings)


class Careless:
    """No `Env`, and as careless as a simulator may be: it reuses buffers, and may set both flags.

    It observes `values[age]`, earns 1 a step, and has episodes of `len(values) - 1` steps.
    """

    step_dt, render_mode = 0.02, None

    def __init__(self, values=(10, 20, 30), *, fails=False, finite=False, critic=True, **more):
        self.num_envs, self.device = more.get("num_envs", 2), torch.device("cpu")
        self.values, self.fails, self.is_finite_horizon = (
            torch.tensor(values).float(),
            fails,
            finite,
        )
        self.max_episode_length, self.unwrapped = len(values) - 1, self
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.int64)
        groups = ["policy", "critic"] if critic else ["policy"]
        self.single_observation_space = spaces.Dict(dict.fromkeys(groups, UNBOUNDED))
        self.single_action_space = more.get("actions", spaces.Box(-5, 5, (1,)))
        self.obs, self.final = ({g: torch.zeros(self.num_envs, 1) for g in groups} for _ in "ab")
        self.reward, self.gift = torch.zeros(self.num_envs), more.get("gift", 0)
        self.flags = torch.zeros(2, self.num_envs, dtype=torch.bool)
        self.actions, self.resets, self.is_closed = [], [], False
        self.show(self.obs)

    def show(self, groups):
        for group in groups.values():
            group[:, 0] = self.values[self.episode_length_buf]
        return groups

    def step(self, action):
        self.actions.append(action.clone())
        self.episode_length_buf += 1
        self.show(self.final)
        ended = self.episode_length_buf == self.max_episode_length
        self.flags[0], self.flags[1] = ended & self.fails, ended
        self.episode_length_buf[ended] = 0
        self.reward[:] = 1 + self.gift * (len(self.actions) == 3)
        return self.show(self.obs), self.reward, *self.flags, {"final_obs": self.final}

    def reset(self, seed=None, env_ids=None):
        self.resets.append((seed, None if env_ids is None else list(map(int, env_ids))))
        self.episode_length_buf[slice(None) if env_ids is None else env_ids] = 0
        return self.show(self.obs), {}

    def close(self):
        self.is_closed = True


class Readable(Careless):
    """What a trainer needs beyond an adapter's needs."""

    def get_observations(self):
        return {name: group.clone() for name, group in self.obs.items()}

    def reset(self, seed=None, env_ids=None):
        super().reset(seed, env_ids)
        return self.get_observations(), {}

    def step(self, action):
        _, *outcome, extras = super().step(action)
        final = {name: group.clone() for name, group in extras["final_obs"].items()}
        return self.get_observations(), *(x.clone() for x in outcome), {"final_obs": final}


class Falling(Counter):
    """Rows 0 to 2 fall on step 1 and row 3 on step 5, once each. A step earns 1."""

    def __init__(self):
        super().__init__(4, limit=1000)

    def observe(self):
        return {"policy": self.count}

    def rewards(self):
        return {"one": torch.ones(4)}

    def metrics(self):
        return {"height": torch.tensor([7.0, 7, 7, 11])}

    def terminations(self):
        return {"fell": self.steps == torch.tensor([1, 1, 1, 5])}


ACTIONS = {
    "matrix": spaces.Box(-1, 1, (2, 2)),
    "discrete": spaces.Discrete(3, start=-1),
    "multi": spaces.MultiDiscrete([[2, 3], [3, 2]]),
}


class Copycat(DirectEnv):
    """Shows an action inside a nested dict, and rewards giving it."""

    def __init__(self, num_envs, device="cpu", seed=0, *, kind: str = "multi"):
        space = ACTIONS[kind]
        super().__init__(
            num_envs, device, seed, control_dt=0.1, episode_seconds=0.5, action_space=space
        )
        self.wanted, self.error = self.buffer("wanted", *space.shape), self.buffer("error")

    def start(self, mask):
        space = self.single_action_space
        drawn = self.random.uniform(0, 1, self.wanted[0].numel()).reshape(self.wanted.shape)
        if isinstance(space, spaces.Box):
            put(self.wanted, mask, drawn - 0.5)
        else:
            counts = self.tensor(getattr(space, "nvec", 3))
            put(self.wanted, mask, (drawn * counts).floor() + self.tensor(space.start))

    def advance(self, action):
        assert action.shape == self.wanted.shape
        self.error[:] = (action - self.wanted).abs().reshape(self.num_envs, -1).mean(1)

    def prepare(self):
        self.start(self.all_rows)

    def observe(self):
        picture = torch.full((self.num_envs, 2, 2, 3), 51, dtype=torch.uint8, device=self.device)
        policy = {
            "seen": {"wanted": self.wanted, "picture": picture},
            "age": self.episode_length_buf,
        }
        return {"policy": policy, "critic": {"error": self.error, "wanted": self.wanted}}

    def rewards(self):
        return {"error": -self.error}


class Recall(DirectEnv):
    """Shows a sign on an episode's first step alone, and rewards giving it on the later ones."""

    def __init__(self, num_envs, device="cpu", seed=0):
        space = spaces.Box(-1, 1, (1,))
        super().__init__(
            num_envs, device, seed, control_dt=0.1, episode_seconds=0.3, action_space=space
        )
        self.sign = self.buffer("sign", 1)

    def start(self, mask):
        put(self.sign, mask, self.random.uniform(-1, 1, 1).sign())

    def advance(self, action):
        pass

    def observe(self):
        shown = self.sign * (self.episode_length_buf == 0)[:, None]
        return {"policy": shown, "critic": shown}

    def rewards(self):
        return {"right": (self.action * self.sign)[:, 0] * (self.episode_length_buf > 1) / 2}
