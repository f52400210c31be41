"""What `ant-direct` and `humanoid-direct` share."""

from pathlib import Path

import gymnasium
import torch
from gymnasium import spaces
from torch import Tensor

from gaitway import terms
from gaitway.env.timing import substeps_in
from gaitway.managers import SceneEnv
from gaitway.sim import Physics, Robot, Scene, StepRecord

MODELS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"


class Runner(SceneEnv):
    """One of Gymnasium's models, whose motors are driven directly and whose base must stay up."""

    file: Path
    gears: dict[str, float]
    """Effort per unit of action, in the order of the action."""
    bound: float
    heights: tuple[float, float]
    fields: tuple[str, ...]

    def __init__(
        self,
        num_envs: int,
        device: str | torch.device,
        seed: int,
        physics_dt: float,
        control_dt: float,
        episode_seconds: float,
        physics: Physics,
    ) -> None:
        super().__init__(
            num_envs,
            device,
            seed,
            control_dt=control_dt,
            episode_seconds=episode_seconds,
            action_space=spaces.Box(-self.bound, self.bound, (len(self.gears),)),
        )
        self.robot = Robot(file=self.file, actuated=tuple(self.gears))
        self.record = StepRecord(self.robot, fields=self.fields)
        substeps = substeps_in(control_dt, physics_dt)
        self.scene = Scene(
            self.robot, {}, {"record": self.record}, physics, physics_dt, substeps, self
        )
        self.scale = self.tensor(list(self.gears.values()))
        self.metrics_over = {"distance": "last"}

    def advance(self, action: Tensor) -> None:
        self.robot.targets["effort"].copy_(action * self.scale)
        self.scene.step()

    def is_healthy(self) -> Tensor:
        return terms.height_within(self, heights=self.heights)

    def terminations(self) -> dict[str, Tensor]:
        return {"unhealthy": ~self.is_healthy()}

    def metrics(self) -> dict[str, Tensor]:
        return {"distance": self.robot.base_pos[:, 0]}
