"""Rewards and costs. Each gives shape (num_envs,); a cost takes a negative weight.

Any of them can also be listed under a task's `metrics`.
"""

import torch
from torch import Tensor

from gaitway.config import Patterns, at
from gaitway.errors import InputError
from gaitway.managers import TaskEnv
from gaitway.sim import ContactSensor
from gaitway.sim.legged import height_of, legged
from gaitway.sim.robot import ACTUATED
from gaitway.terms.commands import GaitClock


def squares(values: Tensor) -> Tensor:
    return (values * values).sum(1)


def _bell(error: Tensor, std: float) -> Tensor:
    if not std > 0:
        raise InputError(f"std: must be above 0, not {std}")
    return (error / std).square_().neg_().exp_()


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
    return (height_of(env.robot) / env.robot.default_height - 1).square()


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


def _at_rest(env: TaskEnv, command: str) -> Tensor:
    return ~env.command(command).value.any(1)


def motion_at_rest(env: TaskEnv, *, command: str = "velocity") -> Tensor:
    """While the command is zero, the root of the mean squared speed of the joints."""
    speeds = env.robot.joint_vel()
    return (squares(speeds) / speeds.shape[1]).sqrt_().mul_(_at_rest(env, command))


class feet_apart:
    """How far a biped's left foot is short of `share` of its standing distance left of the right.

    It is 0 when they are that far apart, and 1 when they are in line.
    """

    def __init__(self, env: TaskEnv, *, share: float = 0.8) -> None:
        if not share > 0:
            raise InputError(f"share: must be above 0, not {share}")
        self._robot = robot = legged(env.robot)
        left, right = (leg.tip_position(robot.standing)[1] for leg in robot.legs[:2])
        self._least = share * (left - right)

    def __call__(self, env: TaskEnv) -> Tensor:
        feet, leftward = self._robot.foot_pos(), self._robot.base_rotation[:, :, 1]
        return (1 - ((feet[:, 0] - feet[:, 1]) * leftward).sum(1) / self._least).relu_()


class trot:
    """How near the feet are to a trot's heights: 1 when all match, and 0 when all are far off.

    Diagonal pairs, or a biped's feet, take turns to rise by `lift`, a share of the hip height, as a
    `GaitClock` says. On a terrain they rise so far above the highest ground near them. They stay
    down while the command `rest_with` is zero.
    """

    def __init__(
        self,
        env: TaskEnv,
        *,
        command: str = "gait",
        lift: float = 0.25,
        rest_with: str | None = None,
    ) -> None:
        with at("command"):
            self._clock = env.command(command, GaitClock)
        if not lift > 0:
            raise InputError(f"lift: must be above 0, not {lift}")
        self._robot, self._rest_with = legged(env.robot), rest_with
        self._lift = lift * self._robot.hip_height
        self._turns = env.tensor(self._robot.phases)[:, None]

    def __call__(self, env: TaskEnv) -> Tensor:
        robot, wanted = self._robot, (self._turns * self._clock.value[:, 0]).relu_()
        if self._rest_with:
            wanted *= ~_at_rest(env, self._rest_with)
        clearance = robot.foot_clearance().T
        if robot.terrain:
            x, y, z = robot.foot_pos().permute(2, 1, 0)
            obstacle = robot.terrain.height(x, y, "near").sub_(z).add_(clearance)
            wanted *= obstacle.div_(self._lift).add_(1)
        error = (clearance.relu() / self._lift).sub_(wanted)
        return torch.exp(error.square_().mul_(-4)).mean(0)
