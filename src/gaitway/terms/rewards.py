"""Rewards and costs. Each gives shape (num_envs,); a cost takes a negative weight.

Any of them can also be listed under a task's `metrics`.
"""

import torch
from torch import Tensor

from gaitway.config import Patterns, at
from gaitway.errors import InputError
from gaitway.managers import TaskEnv
from gaitway.sim import ContactSensor, Quadruped
from gaitway.sim.robot import ACTUATED
from gaitway.terms.commands import GaitClock


def squares(values: Tensor) -> Tensor:
    return (values * values).sum(1)


def _bell(error: Tensor, std: float) -> Tensor:
    if not std > 0:
        raise InputError(f"std: must be above 0, not {std}")
    return (error / std).square_().neg_().exp_()


def _quadruped(env: TaskEnv) -> Quadruped:
    if not isinstance(env.robot, Quadruped):
        raise InputError("needs a robot that is a Quadruped")
    return env.robot


def is_alive(env: TaskEnv) -> Tensor:
    """1 on every step."""
    return env.all_rows.float()


def lin_vel_xy_error(env: TaskEnv, *, command: str = "velocity") -> Tensor:
    """The distance between the base's planar velocity and the command, in m/s."""
    return squares(env.robot.base_lin_vel_b[:, :2] - env.command(command).value[:, :2]).sqrt()


def ang_vel_z_error(env: TaskEnv, *, command: str = "velocity") -> Tensor:
    """The distance between the base's yaw rate and the command, in rad/s."""
    return (env.robot.base_ang_vel_b[:, 2] - env.command(command).value[:, 2]).abs()


def track_lin_vel_xy_exp(env: TaskEnv, *, command: str = "velocity", std: float = 0.5) -> Tensor:
    """1 at the commanded planar velocity, 1/e at `std` m/s from it."""
    return _bell(lin_vel_xy_error(env, command=command), std)


def track_ang_vel_z_exp(env: TaskEnv, *, command: str = "velocity", std: float = 0.5) -> Tensor:
    """1 at the commanded yaw rate, 1/e at `std` rad/s from it."""
    return _bell(ang_vel_z_error(env, command=command), std)


def lin_vel_z_l2(env: TaskEnv) -> Tensor:
    """The square of the base's speed along its own vertical."""
    return env.robot.base_lin_vel_b[:, 2].square()


def ang_vel_xy_l2(env: TaskEnv) -> Tensor:
    """The squares of the base's roll and pitch rates."""
    return squares(env.robot.base_ang_vel_b[:, :2])


def flat_orientation_l2(env: TaskEnv) -> Tensor:
    """The squared sine of the base's tilt."""
    return squares(env.robot.projected_gravity[:, :2])


def base_height_l2(env: TaskEnv) -> Tensor:
    """The square of the base's distance from its default height, as a share of that height."""
    return (env.robot.base_pos[:, 2] / env.robot.default_height - 1).square()


def joint_deviation_l2(env: TaskEnv, *, joints: Patterns = ".*") -> Tensor:
    """The squared distances of joints from the default pose."""
    return squares(env.robot.joint_pos(joints) - env.robot.default_joint_pos(joints))


def joint_vel_l2(env: TaskEnv, *, joints: Patterns = ".*") -> Tensor:
    """The squared speeds of joints."""
    return squares(env.robot.joint_vel(joints))


def joint_torques_l2(env: TaskEnv, *, joints: Patterns = ACTUATED) -> Tensor:
    """The squared efforts of the drives, averaged over the step."""
    return env.robot.joint_effort(joints).square().mean(1).sum(1)


def action_l2(env: TaskEnv) -> Tensor:
    """The squared size of the action."""
    return squares(env.action)


def action_rate_l2(env: TaskEnv) -> Tensor:
    """The squared change of the action since the last step."""
    return squares(env.action - env.previous_action)


def feet_air_time(env: TaskEnv, *, sensor: str = "feet", threshold: float = 0.2) -> Tensor:
    """For each foot that lands, the seconds by which its swing outlasted `threshold`."""
    feet = env.sensor(sensor, ContactSensor)
    return ((feet.last_air_time - threshold) * feet.touchdown).sum(1)


def undesired_contacts(env: TaskEnv, *, sensor: str) -> Tensor:
    """How many parts of a contact sensor touched during the step."""
    return env.sensor(sensor, ContactSensor).touched.sum(1).float()


class trot:
    """How near the feet are to a trot's heights: 1 when all match, and 0 when all are far off.

    Diagonal pairs take turns to rise by `lift`, a share of the hip height, as a `GaitClock` says.
    """

    def __init__(self, env: TaskEnv, *, command: str = "gait", lift: float = 0.25) -> None:
        with at("command"):
            self._clock = env.command(command, GaitClock)
        if not lift > 0:
            raise InputError(f"lift: must be above 0, not {lift}")
        self._robot = _quadruped(env)
        self._lift = lift * self._robot.hip_height
        self._turns = env.tensor([[1], [-1], [-1], [1]])

    def __call__(self, env: TaskEnv) -> Tensor:
        wanted = (self._turns * self._clock.value[:, 0]).relu_()
        error = (self._robot.foot_clearance().T.relu() / self._lift).sub_(wanted)
        return torch.exp(error.square_().mul_(-4)).mean(0)
