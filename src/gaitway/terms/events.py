"""Start states and disturbances. Each is called with the env and the mask of rows to change."""

from torch import Tensor

from gaitway.config import Patterns, at
from gaitway.managers import TaskEnv
from gaitway.managers.task import Range
from gaitway.sim.rotations import turn_about_z
from gaitway.terms.ranges import bounds

_NONE = (0.0, 0.0)


class reset_joints_by_offset:
    """Put joints at the default pose plus a draw from `pos`, within limits, at speed `vel`."""

    def __init__(
        self, env: TaskEnv, *, joints: Patterns = ".*", pos: Range = _NONE, vel: Range = _NONE
    ) -> None:
        robot = env.robot
        with at("joints"):
            self._joints = tuple(robot.find_joints(joints))
        low, high = bounds(env, pos=pos, vel=vel)
        default = robot.default_joint_pos(self._joints)
        self._pos, self._vel = (default + low[0], default + high[0]), vel
        limits = robot.joint_range[[robot.joints.index(name) for name in self._joints]]
        self._limits = env.tensor(limits).unbind(1)

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        count = len(self._joints)
        pos = env.random.uniform(*self._pos, count).clamp_(*self._limits)
        vel = 0.0 if self._vel == _NONE else env.random.uniform(*self._vel, count)
        env.robot.write_joints(mask, self._joints, pos=pos, vel=vel)


class reset_root_state_uniform:
    """Move the base from its default pose by `x`, `y`, `z` and `yaw`, at the world speeds given."""

    def __init__(
        self,
        env: TaskEnv,
        *,
        x: Range = _NONE,
        y: Range = _NONE,
        z: Range = _NONE,
        yaw: Range = _NONE,
        vx: Range = _NONE,
        vy: Range = _NONE,
        vz: Range = _NONE,
    ) -> None:
        self._bounds = bounds(env, x=x, y=y, z=z, yaw=yaw, vx=vx, vy=vy, vz=vz)
        self._pos, self._quat = env.robot.default_base_pose.split([3, 4])

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        drawn = env.random.uniform(*self._bounds, 7)
        quat = turn_about_z(self._quat, drawn[:, 3])
        env.robot.write_base(mask, pos=self._pos + drawn[:, :3], quat=quat, lin_vel_w=drawn[:, 4:])


class push_by_setting_velocity:
    """Shove the base: add a draw, in m/s in the world's frame, to its velocity."""

    def __init__(
        self, env: TaskEnv, *, vx: Range = (-0.5, 0.5), vy: Range = (-0.5, 0.5), vz: Range = _NONE
    ) -> None:
        self._bounds = bounds(env, vx=vx, vy=vy, vz=vz)

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        shove = env.random.uniform(*self._bounds, 3)
        env.robot.write_base(mask, lin_vel_w=shove.add_(env.robot.base_lin_vel_w))
