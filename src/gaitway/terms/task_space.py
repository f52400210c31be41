"""Actions that are poses of an end effector."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from gaitway.config import Patterns, PerName, at, per_name
from gaitway.errors import InputError
from gaitway.managers import DriveTerm, Remembered, TaskEnv
from gaitway.managers.drive_terms import Affine, Clip
from gaitway.sim.arm import END_EFFECTOR
from gaitway.sim.chain import pose_error, solve_definite
from gaitway.sim.rotations import euler_to_quat, product, quat_to_matrix

_AXES = ("x", "y", "z", "rx", "ry", "rz")
_ABSOLUTE_BOUND = 10.0  # m or rad, so that it cuts off no pose


class _PoseTerm(DriveTerm):
    """Reads an action as a pose: a position, then Euler angles, a quaternion or nothing."""

    def set_up(
        self,
        env: TaskEnv,
        frame: str,
        joints: Patterns | None,
        pose_dim: int,
        relative: bool,
        keep_orientation: bool,
    ) -> list[str]:
        """Returns the joints to drive."""
        robot = env.robot
        with at("end_effector"):
            self._chain = chain = robot.chain(frame)
        with at("joints"):
            names = [joint for joint in chain.joints if joint in robot.actuated]
            names = names if joints is None else robot.find_actuated(joints)
            for joint in set(names) - set(chain.joints):
                raise InputError(
                    f"{joint} does not move {frame}. These do: {', '.join(chain.joints)}"
                )
            if not names:
                raise InputError(f"no actuated joint moves {frame}")
        if keep_orientation and pose_dim != 3:
            raise InputError("keep_orientation: is for a pose_dim of 3, which has no orientation")
        self.measured, self._width, self._relative = tuple(chain.joints), pose_dim, relative
        self._places = torch.tensor([chain.joints.index(name) for name in names], device=env.device)
        default = chain.frames(robot.default_joint_pos(self.measured)[:, None])[0]
        self._kept_axes = default[:3] if keep_orientation else None
        return names

    def set_map(self, env: TaskEnv, scale: PerName, offset: PerName, clip: Clip) -> None:
        self._affine = Affine(
            env, _AXES[: 6 if self._width == 6 else 3], scale, offset, clip, "axes"
        )

    @property
    def action_dim(self) -> int:
        return self._width

    def pose_of(self, action: Tensor, pos: Tensor) -> Tensor:
        """The frame that `action` asks for, as `Chain` has them. `pos` is (joints, rows)."""
        mapped = self._affine(action[:, : len(self._affine.scales)])
        origin = mapped[:, :3].T[None]
        if self._relative or self._width == 7:
            present = self._chain.frames(pos)[0]
            origin = origin + present[3:] if self._relative else origin
        if self._width == 3:
            kept = self._kept_axes
            return origin if kept is None else torch.cat([kept + origin * 0, origin])
        quat = euler_to_quat(mapped[:, 3:]) if self._width == 6 else action[:, 3:]
        squared = (quat * quat).sum(1)
        axes = quat_to_matrix(quat).permute(2, 1, 0) / squared.clamp(min=1e-12)
        if self._relative:
            axes = (present[:3, :, None] * axes).sum(1)
        if self._width == 7:  # a quaternion of zeros asks for no turn
            axes = torch.where(squared > 1e-12, axes, present[:3])
        return torch.cat([axes, origin])


class EefPoseTerm(_PoseTerm):
    """Position targets, by inverse kinematics, that put `end_effector` at a pose.

    With `pose_dim` 7 the action is x, y, z and a quaternion of any norm; with 6, x, y, z and
    intrinsic XYZ angles; with 3, a position alone, and the orientation is free or, with
    `keep_orientation`, that of the default pose. A `relative` pose is a move and a turn from the
    present one, along the root's axes. `scale`, `offset` and `clip` go by axis, from "x" to "rz",
    and never touch a quaternion. A null `bound` is 1 for a relative pose, and else 10.

    A row that is not within `tolerance` metres after `iterations` holds its last targets.
    """

    target, holds = "pos", True

    def __init__(
        self,
        env: TaskEnv,
        *,
        end_effector: str = END_EFFECTOR,
        joints: Patterns | None = None,
        pose_dim: Literal[3, 6, 7] = 7,
        relative: bool = False,
        keep_orientation: bool = False,
        scale: PerName = 1.0,
        offset: PerName = 0.0,
        clip: Clip = None,
        bound: float | None = None,
        smoothing: float = 0.0,
        tolerance: float = 5e-4,
        iterations: int = 12,
    ) -> None:
        if not 0 < tolerance < math.inf:
            raise InputError(f"tolerance: must be above 0 and finite, not {tolerance}")
        if not 1 <= iterations <= 100:
            raise InputError(f"iterations: must be from 1 to 100, not {iterations}")
        names = self.set_up(env, end_effector, joints, pose_dim, relative, keep_orientation)
        self.set_map(env, scale, offset, clip)
        super().__init__(env, names, _bound(bound, relative), smoothing)
        self._movable = env.tensor([[joint in names] for joint in self.measured]).bool()
        self._limits = tolerance, iterations
        self.ik_success = env.buffer("ik_success", dtype=torch.bool, fill=True)
        """Whether each row's last action was solved. True at the start of an episode."""
        self.solved = self.ik_success
        """The same for the last call of `rule`, which the exported controller also makes."""

    def rule(self, action: Tensor, pos: Tensor, last: Tensor) -> Tensor:
        pose = self.pose_of(action, pos.T)
        found, self.solved = self._chain.solve(pos.T, pose, self._movable, *self._limits)
        return torch.where(self.solved[:, None], found.index_select(0, self._places).T, last)

    def apply(self, processed: Tensor) -> None:
        super().apply(processed)
        self.ik_success.copy_(self.solved)

    def metrics(self) -> dict[str, Tensor]:
        return {"ik_success": self.ik_success}


class ik_success(Remembered):
    """1 where the last action of an `EefPoseTerm` was solved, else 0. It can be a reward too.

    A null `action` is the task's only such term.
    """

    memory_size = 1

    def __init__(self, env: TaskEnv, *, action: str | None = None) -> None:
        terms = {name: t for name, t in env.actions.terms.items() if isinstance(t, EefPoseTerm)}
        self.follows = next(iter(terms)) if action is None and len(terms) == 1 else action
        if self.follows not in terms:
            raise InputError(
                f"action: must name an EefPoseTerm. There are: {', '.join(terms) or 'none'}"
            )
        self._term = terms[self.follows]

    def __call__(self, env: TaskEnv) -> Tensor:
        return self._term.ik_success.float()

    def recall(self, memory: Tensor) -> Tensor:
        return 1 - memory

    def remember(self, memory: Tensor, action: Tensor) -> Tensor:
        return 1 - self._term.solved.float()[:, None]


class OperationalSpaceTerm(_PoseTerm):
    """Torques, in every substep, that pull `end_effector` to a pose as a damped spring would.

    The pose is read as in `EefPoseTerm`. The arm's inertia, gravity and Coriolis forces are
    compensated, so `stiffness` is an acceleration per unit of error, in 1/s², by axis. Motion that
    leaves the pose as it is gets pulled to the default pose by `posture_stiffness`.
    """

    target, is_exported = "effort", False

    def __init__(
        self,
        env: TaskEnv,
        *,
        end_effector: str = END_EFFECTOR,
        joints: Patterns | None = None,
        pose_dim: Literal[3, 6, 7] = 7,
        relative: bool = False,
        keep_orientation: bool = False,
        scale: PerName = 1.0,
        offset: PerName = 0.0,
        clip: Clip = None,
        bound: float | None = None,
        stiffness: PerName = 300.0,
        damping_ratio: float = 1.0,
        posture_stiffness: float = 25.0,
    ) -> None:
        names = self.set_up(env, end_effector, joints, pose_dim, relative, keep_orientation)
        if self._chain.floats:
            raise InputError("end_effector: operational-space control needs a fixed base")
        self.set_map(env, scale, offset, clip)
        super().__init__(env, names, _bound(bound, relative), 0.0)
        size = 6 if pose_dim > 3 or keep_orientation else 3
        with at("stiffness"):
            gains = np.array(per_name(stiffness, _AXES[:size], 300.0, "axes"))
        if not all(0 <= x < math.inf for x in (*gains, damping_ratio, posture_stiffness)):
            raise InputError(
                "stiffness, damping_ratio and posture_stiffness must be from 0, and finite"
            )
        self._gains = env.tensor([gains, 2 * damping_ratio * np.sqrt(gains)])
        self._posture = posture_stiffness, 2 * math.sqrt(posture_stiffness)
        self._scene, self._pose = env.scene, env.buffer("pose", 4 if size == 6 else 1, 3)
        self._dofs = [int(env.scene.model.joint(name).dofadr[0]) for name in names]
        env.scene.controllers.append(self._control)

    def rule(self, action: Tensor, pos: Tensor, last: Tensor) -> Tensor:
        """The pose, with rows first. The torques follow from it in each substep."""
        return self.pose_of(action, pos.T).permute(2, 0, 1)

    def apply(self, processed: Tensor) -> None:
        self._pose.copy_(processed)

    def _control(self) -> None:
        robot, scene, joints = self._robot, self._scene, tuple(self.driven)
        end, frames = self._chain.frames(robot.joint_pos(self.measured).T)
        error = pose_error(end, self._pose.permute(1, 2, 0))[0].T
        whole = self._chain.jacobian(end, frames)[:, : error.shape[1]].permute(2, 1, 0)
        speed = product(whole, robot.joint_vel(self.measured)[..., None])[..., 0]
        jacobian, inertia = whole[:, :, self._places], scene.inertia(self._dofs)
        away = robot.default_joint_pos(joints) - robot.joint_pos(joints)
        posture = (self._posture[0] * away - self._posture[1] * robot.joint_vel(joints))[..., None]
        # The force adds to the posture's acceleration whatever the pose still needs.
        mobility = product(jacobian, solve_definite(inertia, jacobian.mT))
        mobility = mobility + 1e-3 * torch.eye(
            error.shape[1], device=error.device
        )  # for singular poses
        wanted = (self._gains[0] * error - self._gains[1] * speed)[..., None]
        force = solve_definite(mobility, wanted - product(jacobian, posture))
        torque = product(jacobian.mT, force) + product(inertia, posture)
        super().apply(torque[..., 0] + scene.bias(self._dofs))


def _bound(bound: float | None, relative: bool) -> float:
    return (1.0 if relative else _ABSOLUTE_BOUND) if bound is None else bound
