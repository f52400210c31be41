"""Goals, start states and observations for arms, hands and the objects that they move."""

import math
from typing import Literal

import torch
from torch import Tensor

from gaitway.config import at
from gaitway.errors import InputError
from gaitway.managers import Command, TaskEnv, sensed
from gaitway.managers.task import Range
from gaitway.rows import maybe_any, put
from gaitway.sim.arm import END_EFFECTOR
from gaitway.sim.rotations import angle_between, quat_to_matrix, turn_about_z
from gaitway.terms.ranges import bounds

_NONE = (0.0, 0.0)


class ReachableGoal(Command):
    """Where `end_effector` is with each joint up to `spread` from its default."""

    unit, frame = "m", "world"

    def __init__(
        self, env: TaskEnv, *, end_effector: str = END_EFFECTOR, spread: float = 0.5
    ) -> None:
        robot = env.robot
        with at("end_effector"):
            self._chain = chain = robot.chain(end_effector)
            if chain.floats or not chain.joints:
                raise InputError("a goal in the world needs a fixed base, and joints to reach it")
        bounds(env, spread=(0, spread))
        spreads = env.tensor([spread * (joint in robot.actuated) for joint in chain.joints])
        default = robot.default_joint_pos(tuple(chain.joints))
        limits = env.tensor(robot.joint_range[[robot.joints.index(name) for name in chain.joints]])
        self._range = [
            end.clamp(*limits.unbind(1)) for end in (default - spreads, default + spreads)
        ]
        self._random, self.value = env.random, env.buffer("value", 3, lasting=True)

    def reset(self, mask: Tensor) -> None:
        pos = self._random.uniform(self._range[0], self._range[1], len(self._chain.joints))
        put(self.value, mask, self._chain.frames(pos.T)[0][3].T)


class PlanarGoal(Command):
    """A point level with where `object` starts, at a `distance` and a `direction` in radians."""

    unit, frame = "m", "world"

    def __init__(
        self,
        env: TaskEnv,
        *,
        object: str,
        distance: Range = (0.1, 0.2),
        direction: Range = (-3.1416, 3.1416),
    ) -> None:
        with at("object"):
            self._object = env.object(object)
        self._bounds = bounds(env, distance=distance, direction=direction)
        self._random, self.value = env.random, env.buffer("value", 3, lasting=True)

    def reset(self, mask: Tensor) -> None:
        far, angle = self._random.uniform(*self._bounds, 2).unbind(1)
        way = torch.stack([far * angle.cos(), far * angle.sin(), torch.zeros_like(far)], 1)
        put(self.value, mask, self._object.pos + way)


class OrientationGoal(Command):
    """A quaternion for `object`, uniform over all orientations that are not within `tolerance`.

    Once the object is within `tolerance` radians of it, another is drawn.
    """

    unit, frame = "quaternion", "world"

    def __init__(self, env: TaskEnv, *, object: str, tolerance: float = 0.4) -> None:
        if not 0 < tolerance < math.pi / 2:
            raise InputError(f"tolerance: must be between 0 and a right angle, not {tolerance}")
        with at("object"):
            self.object = env.object(object)
        self._tolerance, self._random = tolerance, env.random
        self.value = env.buffer("value", 4, lasting=True)
        self.last_error = env.buffer("last_error", lasting=True)
        """The error as the step began."""

    def error(self) -> Tensor:
        return angle_between(self.object.quat, self.value)

    def reached(self) -> Tensor:
        return self.error() <= self._tolerance

    def reset(self, mask: Tensor) -> None:
        drawn = self._random.normal(4)
        drawn /= drawn.norm(dim=1, keepdim=True)
        is_free = angle_between(self.object.quat, drawn) <= self._tolerance
        w, x, y, z = drawn.unbind(1)  # half a turn takes a goal that is reached already far away
        put(self.value, mask, torch.where(is_free[:, None], torch.stack([-x, w, z, -y], 1), drawn))
        put(self.last_error, mask, self.error())

    def update(self) -> None:
        self.last_error.copy_(self.error())
        if maybe_any(reached := self.last_error <= self._tolerance):
            self.reset(reached)


class reset_object:
    """Move `object` by `x`, `y`, `z` and `yaw` from its own pose, or from under the hand."""

    def __init__(
        self,
        env: TaskEnv,
        *,
        object: str,
        x: Range = _NONE,
        y: Range = _NONE,
        z: Range = _NONE,
        yaw: Range = _NONE,
        around: Literal["default", "end_effector"] = "default",
    ) -> None:
        with at("object"):
            self._object = env.object(object)
        self._bounds = bounds(env, x=x, y=y, z=z, yaw=yaw)
        self._pos, self._quat = self._object.default_pose.clone().split([3, 4])
        if around == END_EFFECTOR:
            with at("around"):
                chain = env.robot.chain(END_EFFECTOR)
            default = env.robot.default_joint_pos(tuple(chain.joints))
            self._pos[:2] = chain.frames(default[:, None])[0][3, :2, 0]

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        drawn = env.random.uniform(*self._bounds, 4)
        quat = turn_about_z(self._quat, drawn[:, 3])
        self._object.write(mask, pos=self._pos + drawn[:, :3], quat=quat)


@sensed("unit vectors", "world")
def object_axes(env: TaskEnv, *, object: str) -> Tensor:
    """An object's x axis and y axis. Unlike a quaternion, they never jump."""
    return env.object(object).rotation[:, :, :2].mT


@sensed("m/s, rad/s", "world")
def object_vel(env: TaskEnv, *, object: str) -> Tensor:
    """An object's linear velocity, then its angular velocity."""
    return torch.cat([env.object(object).lin_vel, env.object(object).ang_vel], 1)


@sensed("rotation matrix, by rows", "world")
def goal_rotation(env: TaskEnv, *, command: str = "goal") -> Tensor:
    """The rotation that would take an object to its `OrientationGoal`."""
    goal = env.command(command, OrientationGoal)
    return (quat_to_matrix(goal.value)[:, :, None] * goal.object.rotation[:, None]).sum(3)


def orientation_error(env: TaskEnv, *, command: str = "goal") -> Tensor:
    """The radians between an object and its `OrientationGoal`."""
    return env.command(command, OrientationGoal).error()


def orientation_progress(env: TaskEnv, *, command: str = "goal") -> Tensor:
    """How fast an object turns towards its `OrientationGoal`, in rad/s."""
    goal = env.command(command, OrientationGoal)
    return (goal.last_error - goal.error()) / env.step_dt


def orientation_reached(env: TaskEnv, *, command: str = "goal") -> Tensor:
    """Whether an object has reached its `OrientationGoal` in this step."""
    return env.command(command, OrientationGoal).reached()


def object_strayed(env: TaskEnv, *, object: str, radius: float) -> Tensor:
    """Whether an object is over `radius` metres from its own `pos`."""
    thing = env.object(object)
    return (thing.pos - thing.default_pose[:3]).norm(dim=1) > radius
