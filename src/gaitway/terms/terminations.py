"""Failures. Each gives a boolean of shape (num_envs,). The time limit needs no term."""

import math

from torch import Tensor

from gaitway.config import Patterns
from gaitway.managers import TaskEnv
from gaitway.sim import ContactSensor
from gaitway.sim.legged import height_of


def joint_beyond(env: TaskEnv, *, joints: Patterns, limit: float) -> Tensor:
    """One of `joints` is farther than `limit` from zero."""
    return env.robot.joint_pos(joints).abs().amax(1) > limit


def bad_orientation(env: TaskEnv, *, limit: float = 1.0) -> Tensor:
    """The base is tilted by more than `limit` radians."""
    return env.robot.projected_gravity[:, 2] > -math.cos(limit)


def base_too_low(env: TaskEnv, *, share: float = 0.5) -> Tensor:
    """The base is below `share` of its default height, above the ground."""
    return height_of(env.robot) < share * env.robot.default_height


def illegal_contact(env: TaskEnv, *, sensor: str) -> Tensor:
    """A part of a contact sensor touched, for however short a time."""
    return env.sensor(sensor, ContactSensor).touched.any(1)
