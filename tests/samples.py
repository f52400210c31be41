"""Small envs and models whose right values can be worked out by hand."""

import pytest
import torch
from gymnasium import spaces

from gaitway import DirectEnv, Robot, Task, Term, make, terms

SLIDER = """
<option gravity="0 0 0"/>
<worldbody><body name="cart">
  <joint name="slide" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/><site name="mark"/>
</body></worldbody>
<actuator><motor joint="slide"/></actuator>
<sensor>
  <jointpos name="encoder" joint="slide"/><accelerometer name="imu" site="mark"/>
</sensor>
"""

# A free 1 kg box on a floor. The rotor is there because a task needs an action.
BOX = """
<worldbody>
  <geom name="floor" type="plane" size="0 0 1" friction="1"/>
  <body name="box" pos="0 0 0.1">
    <freejoint/><geom name="box" type="box" size="0.1 0.1 0.1" mass="0.999"/>
    <body name="rotor">
      <joint name="rotor" armature="1"/><geom size="0.01" mass="0.001" contype="0" conaffinity="0"/>
    </body>
  </body>
</worldbody>
"""


def sliders(*names, actuators=""):
    """Independent 1 kg masses, one on each named joint."""
    bodies = "".join(
        f'<body><joint name="{name}" type="slide" axis="1 0 0" range="-1 1"/>'
        '<geom size="0.1" mass="1" contype="0" conaffinity="0"/></body>'
        for name in names
    )
    return (
        f'<option gravity="0 0 0"/><worldbody>{bodies}</worldbody><actuator>{actuators}</actuator>'
    )


def age(env):
    return env.episode_length_buf.float()


def constant(env, *, value: float = 1.0):
    return torch.full((env.num_envs,), value)


def task_on(file, robot=None, **fields):
    defaults = {
        "physics_dt": 0.005,
        "robot": Term(Robot, file=file, **robot or {}),
        "actions": {"push": Term(terms.QfTerm, bound=100.0)},
        "observations": {"policy": {"pos": terms.joint_pos}},
    }
    return Task(**defaults | fields)


def env_on(file, num_envs=2, robot=None, **fields):
    return make(task_on(file, robot, **fields), num_envs)


def idle(env):
    return torch.zeros(env.num_envs, *env.single_action_space.shape, device=env.device)


def rows(env, *ids):
    mask = torch.zeros(env.num_envs, dtype=torch.bool)
    mask[list(ids)] = True
    return mask


def near(value, tolerance=1e-5):
    return pytest.approx(value, abs=tolerance)


def flat(tensor):
    return tensor.flatten().tolist()


class Counter(DirectEnv):
    """Observes and earns its step count. A row fails when its action is over 50."""

    def __init__(self, num_envs=2, device="cpu", seed=0, *, limit=5, finite=False):
        super().__init__(
            num_envs,
            device,
            seed,
            control_dt=0.02,
            episode_seconds=limit * 0.02,
            action_space=spaces.Box(-100, 100, (1,)),
            is_finite_horizon=finite,
        )
        self.count = self.buffer("count", 1)

    def start(self, mask):
        pass

    def advance(self, action):
        self.count += 1

    def observe(self):
        return {"policy": self.count, "critic": self.count, "extra": {"nested": self.count}}

    def rewards(self):
        return {"count": self.count[:, 0]}

    def terminations(self):
        return {"fell": self.action[:, 0] > 50}
