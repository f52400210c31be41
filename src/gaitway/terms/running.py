"""The terms of Gymnasium's running tasks, which read MuJoCo's own arrays."""

import math

from torch import Tensor

from gaitway.config import at
from gaitway.errors import InputError
from gaitway.managers import SceneEnv, TaskEnv, sensed
from gaitway.managers.task import Range
from gaitway.sim import StepRecord


@sensed("as MuJoCo's qpos", "world")
def qpos(env: TaskEnv, *, skip: int = 0) -> Tensor:
    """MuJoCo's positions, less the first `skip`."""
    return env.scene.read("qpos")[:, skip:]


@sensed("as MuJoCo's qvel", "as MuJoCo's qvel")
def qvel(env: TaskEnv) -> Tensor:
    """MuJoCo's velocities."""
    return env.scene.read("qvel")


@sensed("as MuJoCo's field", "as MuJoCo's field")
def recorded(env: TaskEnv, *, field: str, skip: int = 0, sensor: str = "record") -> Tensor:
    """A field of a `StepRecord`, less its first `skip` bodies or degrees of freedom."""
    return env.sensor(sensor, StepRecord).read(field)[:, skip:].float()


class forward_speed:
    """The speed along x over the step, of the origin of `body` or else of the centre of mass."""

    def __init__(self, env: TaskEnv, *, body: str | None = None, sensor: str = "record") -> None:
        with at("sensor"):
            self._record = env.sensor(sensor, StepRecord)
        with at("body"):
            self._body = env.scene.find("body", body)[0] if body else 0

    def __call__(self, env: TaskEnv) -> Tensor:
        moved = self._record.moved("xpos" if self._body else "subtree_com")
        return (moved[:, self._body, 0] / env.step_dt).float()


def forward_distance(env: TaskEnv) -> Tensor:
    """The base's x."""
    return env.robot.base_pos[:, 0]


def contact_force_l2(
    env: TaskEnv, *, clip: float = math.inf, most: float = math.inf, sensor: str = "record"
) -> Tensor:
    """The squares of the bodies' contact wrenches, each within `clip`, in all at `most`."""
    wrenches = env.sensor(sensor, StepRecord).read("cfrc_ext").float().flatten(1)
    return wrenches.clamp(-clip, clip).square_().sum(1).clamp_(max=most)


def height_within(env: SceneEnv, *, heights: Range) -> Tensor:
    """Whether the base's height is in the range."""
    height = env.scene.robot.base_pos[:, 2]
    return (height >= heights[0]) & (height <= heights[1])


def height_outside(env: TaskEnv, *, heights: Range) -> Tensor:
    """The base's height is not in the range."""
    return ~height_within(env, heights=heights)


def reset_with_noise(
    env: SceneEnv, mask: Tensor, *, pos: float = 0.0, vel: float = 0.0, vel_std: float = 0.0
) -> None:
    """Add noise to all of the default `qpos` and `qvel`, whatever the limits.

    It is uniform up to `pos` and `vel`, and normal with the deviation `vel_std`.
    """
    if not all(0 <= size < math.inf for size in (pos, vel, vel_std)):
        raise InputError("pos, vel and vel_std must be finite, and cannot be negative")
    scene, random, model = env.scene, env.random, env.scene.model
    default = env.tensor(scene.robot.default_qpos)
    speeds = random.uniform(-vel, vel, model.nv)
    if vel_std:
        speeds.add_(random.normal(model.nv), alpha=vel_std)
    scene.write("qpos", slice(None), mask, random.uniform(-pos, pos, model.nq).add_(default))
    scene.write("qvel", slice(None), mask, speeds)
