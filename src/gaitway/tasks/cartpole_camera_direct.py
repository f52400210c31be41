"""The cart and pole from pixels, as a direct env on a `Scene`."""

from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.config import Agent, Sac
from gaitway.env import Observations
from gaitway.env.timing import substeps_in
from gaitway.managers import DirectTask, SceneEnv
from gaitway.sim import Camera, FrameStack, Physics, Robot, Scene

AGENT = Agent(
    num_envs=64,
    iterations=150,
    horizon=32,
    hidden=(64, 32),
    cnn=((16, 4, 4), (16, 3, 1)),
    initial_std=0.4,
    minibatches=8,
    gamma=0.98,
    lam=0.9,
    entropy=0.005,
    target_kl=0.01,
    sac=Sac(buffer_size=10_000),
)
CONTROL_DT, WIDTH, HEIGHT, HISTORY = 0.04, 64, 16, 3
VIEW: dict[str, Any] = {"pos": (0.0, -6.0, 1.7), "look_at": (0.0, 0.0, 1.7), "fov": 12.4}
"""From the side. At four times as wide as high, it takes in the whole rail."""

_FILE = Path(__file__).with_name("cartpole.xml")
_PHYSICS = Physics(disable=("constraint", "island"))


class CartpoleCameraDirect(SceneEnv):
    """The policy sees the last `history` images of a fixed camera. The critic sees the state.

    `force` is in N per unit of action. The cart starts within `offset` of the centre; the angle and
    both speeds within `jitter` of 0.
    """

    def __init__(
        self,
        num_envs: int,
        device: str | torch.device = "cpu",
        seed: int = 0,
        *,
        physics_dt: float = 0.01,
        control_dt: float = CONTROL_DT,
        episode_seconds: float = 10.0,
        physics: Physics = _PHYSICS,
        width: int = WIDTH,
        height: int = HEIGHT,
        history: int = HISTORY,
        force: float = 20.0,
        jitter: float = 0.2,
        offset: float = 1.5,
    ) -> None:
        super().__init__(
            num_envs,
            device,
            seed,
            control_dt=control_dt,
            episode_seconds=episode_seconds,
            action_space=spaces.Box(-1.0, 1.0, (1,)),
        )
        self.robot, substeps = Robot(file=_FILE), substeps_in(control_dt, physics_dt)
        self.camera = Camera(self.robot, width=width, height=height, **VIEW)
        sensors: dict[str, Any] = {"camera": self.camera}
        self.scene = Scene(self.robot, {}, sensors, physics, physics_dt, substeps, self)
        self.frames = FrameStack(self, "frames", self.camera.rgb, history)
        self.force, self.spread = force, self.tensor([offset, jitter, jitter, jitter])
        self.reward_weights = self.tensor([[1.0], [-1.0], [-0.1], [-0.01]]) * control_dt

    def start(self, mask: Tensor) -> None:
        self.scene.reset(mask)
        pos, vel = self.random.uniform(-self.spread, self.spread, 4).chunk(2, 1)
        self.robot.write_joints(mask, pos=pos, vel=vel)
        self.frames.fill(mask, self.camera.rgb)

    def advance(self, action: Tensor) -> None:
        self.robot.targets["effort"].copy_(action * self.force)
        self.scene.step()

    def prepare(self) -> None:
        self.frames.push(self.camera.rgb)

    def observe(self) -> Observations:
        state = torch.cat([self.robot.joint_pos(), self.robot.joint_vel()], 1)
        return {"policy": self.frames.images, "critic": state}

    def rewards(self) -> dict[str, Tensor]:
        x, angle = self.robot.joint_pos().square().unbind(1)
        calm = self.robot.joint_vel().square().sum(1)
        return {"alive": self.all_rows, "upright": angle, "centred": x, "calm": calm}

    def terminations(self) -> dict[str, Tensor]:
        x, angle = self.robot.joint_pos().abs().unbind(1)
        return {"fell": angle > 0.8, "off_rail": x > 2.4}


def cartpole_camera_direct() -> DirectTask:
    """The same task as `cartpole-camera`."""
    return DirectTask(CartpoleCameraDirect, agent=AGENT)
