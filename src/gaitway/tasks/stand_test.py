"""Whether a legged robot holds its default pose, which is worth knowing before it is trained."""

import math
from dataclasses import dataclass

import torch

from gaitway import terms
from gaitway.config import Term
from gaitway.managers import Task, TaskEnv
from gaitway.sim.legged import LEGS, legged

MOST_TILT, MOST_EFFORT = math.radians(15), 0.99
# Nothing but a policy keeps a biped upright, so it is let go for too short a time to topple.
SECONDS, MOST_SAG = {4: 2.0, 2: 0.3}, {4: 0.25, 2: 0.08}  # by the number of legs


@dataclass(frozen=True)
class Standing:
    legs: int
    diverged: bool
    tilt: float
    sag: float
    """How far the base sank, as a share of its height."""
    joint: str
    effort: float
    """Of that joint, the hardest worked in the legs, as a share of its limit."""

    @property
    def stands(self) -> bool:
        is_held = self.tilt <= MOST_TILT and self.sag <= MOST_SAG[self.legs]
        return is_held and self.effort < MOST_EFFORT and not self.diverged


def stand_test(env: TaskEnv) -> Standing:
    """The drives hold the default pose on the whole robot, with the file's own physics."""
    dt = env.robot.file_model.opt.timestep
    legs, substeps = len(legged(env.robot).legs), max(1, round(0.1 / dt))
    held = [name for name, drive in env.robot.drives.items() if drive.stiffness]
    task = Task(
        physics_dt=dt,
        control_dt=dt * substeps,
        robot=env.task.robot.replace(simplify=False),
        actions={"hold": Term(terms.QposTerm, joints=tuple(held), offset="default")},
        observations={"policy": {"pos": terms.joint_pos}},
    )
    with TaskEnv(task) as world:
        robot = world.robot
        steps = (
            world.step(torch.zeros_like(world.action)) for _ in range(round(SECONDS[legs] / 0.1))
        )
        diverged = any(extras["diverged"].item() for *_, extras in steps)
        limits = world.tensor([robot.drives[joint].effort_limit for joint in robot.groups[LEGS]])
        effort, hardest = (robot.joint_effort(LEGS)[0].abs().mean(0) / limits).max(0)
        return Standing(
            legs,
            diverged,
            math.acos(max(-1, min(1, -robot.projected_gravity[0, 2].item()))),
            1 - robot.base_pos[0, 2].item() / robot.default_height,
            robot.groups[LEGS][hardest],
            effort.item(),
        )
