"""A robot, and its state in every env."""

from typing import TYPE_CHECKING, Any, Literal

import mujoco
import numpy as np
from torch import Tensor

from gaitway.config import Patterns, hashable
from gaitway.errors import InputError
from gaitway.rows import Columns, as_columns
from gaitway.sim.actuation import Actuation
from gaitway.sim.chain import Chain
from gaitway.sim.description import ACTUATED, Description
from gaitway.sim.drives import (
    check_motors,
)
from gaitway.sim.rotations import product, quat_to_matrix, rotate, unrotate

if TYPE_CHECKING:
    from gaitway.sim.scene import Scene

__all__ = ["ACTUATED", "Robot"]


class Robot(Description):
    """A robot from an MJCF or URDF file. Each setting that is null is read from the file.

    `actuated` are the joints with a drive: those with an actuator or, if none has one, all that
    mimic no other.
    `keyframe` gives the default pose ("home" if there is one, else the first), and `default_pos`
    changes joints of it. `stiffness`, `damping` and `effort_limit` set the drives' PD law; a
    `damping` that is given also replaces the joint's own. A `no_load_speed` makes a drive a DC
    motor, whose effort falls from `stall_effort` at rest to zero at that speed. Targets take effect
    `delay` physics steps late. The file's actuators on `tendons` become such drives too.

    What the reading methods return is shared between terms: do not write to it.
    """

    def bind(self, scene: "Scene") -> None:
        """Join a scene that has been compiled."""
        self._scene, model = scene, self.file_model
        check_motors(scene.model, self.drives)
        self._columns: dict[Any, Columns] = {}
        self._followers: dict[Patterns, list[str]] = {}
        self._chains: dict[str, Chain] = {}
        self._default = scene.owner.tensor(self.default_qpos)
        self.actuation = Actuation(
            scene, list(self.drives.values()), list(map(self.rest, self.drives))
        )
        self.targets = self.actuation.targets
        self.stiffness, self.damping = self.actuation.stiffness, self.actuation.damping
        free = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE.value)
        starts = {"qpos": model.jnt_qposadr, "qvel": model.jnt_dofadr} if free.size else {}
        self._base = {field: int(start[free[0]]) for field, start in starts.items()}

    def columns(self, field: Literal["qpos", "qvel", "drive"], joints: Patterns) -> Columns:
        """Where `joints` are in MuJoCo's `qpos` or `qvel`, or in the targets and gains.

        The last have tendons too, under their whole names.
        """
        key = field, hashable(joints)
        if key not in self._columns:
            if field == "drive":
                are_named = isinstance(joints, tuple) and set(joints) <= self.drives.keys()
                names = joints if are_named else self.find_actuated(joints)
                ids = [list(self.drives).index(name) for name in names]
            else:
                table = self._qpos_ids if field == "qpos" else self._dof_ids
                ids = [int(table[self.joints.index(name)]) for name in self.find_joints(joints)]
            self._columns[key] = as_columns(ids, self._default.device)
        return self._columns[key]

    def chain(self, frame: str) -> Chain:
        """The kinematics up to the site or body called `frame`."""
        if frame not in self._chains:
            self._chains[frame] = Chain(self.file_model, frame, self._scene.owner.tensor)
        return self._chains[frame]

    def frame_pose(self, frame: str) -> tuple[Tensor, Tensor]:
        """A site's or body's position (num_envs, 3) and rotation (num_envs, 3, 3) in the world.

        It follows from the joints and the file's geometry, at less cost than the scene's readings.
        """
        chain = self.chain(frame)
        joints, rows = tuple(chain.joints), self._scene.owner.num_envs
        end = self._scene.cached(
            ("frame", frame),
            lambda: (
                chain.frames(self.joint_pos(joints).T)[0]
                if joints
                else chain.fixed.expand(-1, -1, rows)
            ),
        )
        pos, rotation = end[3].T, end[:3].permute(2, 1, 0)
        if chain.floats:
            base = self.base_rotation
            return self.base_pos + rotate(base, pos), product(base, rotation)
        return pos, rotation

    def joint_pos(self, joints: Patterns = ".*") -> Tensor:
        """In rad or m. Shape (num_envs, joints)."""
        return self._read_joints("qpos", joints)

    def joint_vel(self, joints: Patterns = ".*") -> Tensor:
        """In rad/s or m/s. Shape (num_envs, joints)."""
        return self._read_joints("qvel", joints)

    def default_joint_pos(self, joints: Patterns = ".*") -> Tensor:
        """Shape (joints,)."""
        return self._default[self.columns("qpos", joints)]

    def joint_effort(self, joints: Patterns = ACTUATED) -> Tensor:
        """What the drives applied in each substep. Shape (num_envs, substeps, joints)."""
        return self.actuation.efforts()[:, :, self.columns("drive", joints)]

    @property
    def base_pos(self) -> Tensor:
        return self._read_base("qpos", 0, 3)

    @property
    def base_quat(self) -> Tensor:
        return self._read_base("qpos", 3, 7)

    @property
    def base_rotation(self) -> Tensor:
        """From the base's frame to the world's. Shape (num_envs, 3, 3)."""
        return self._scene.cached("base_rotation", lambda: quat_to_matrix(self.base_quat))

    @property
    def base_lin_vel_w(self) -> Tensor:
        return self._read_base("qvel", 0, 3)

    @property
    def base_lin_vel_b(self) -> Tensor:
        return self._scene.cached(
            "base_lin_vel_b", lambda: unrotate(self.base_rotation, self.base_lin_vel_w)
        )

    @property
    def base_ang_vel_w(self) -> Tensor:
        return rotate(self.base_rotation, self.base_ang_vel_b)

    @property
    def base_ang_vel_b(self) -> Tensor:
        return self._read_base("qvel", 3, 6)

    @property
    def projected_gravity(self) -> Tensor:
        """The unit vector that points down, in the base's frame."""
        return self._scene.cached("projected_gravity", lambda: -self.base_rotation[:, 2])

    @property
    def default_base_pose(self) -> Tensor:
        """Position and quaternion. Shape (7,)."""
        return self._default[self._base_columns("qpos", 0, 7)]

    @property
    def default_height(self) -> float:
        return float(self.default_qpos[self._base_columns("qpos", 2, 3).start])

    def write_joints(
        self,
        mask: Tensor,
        joints: Patterns = ".*",
        *,
        pos: Tensor | float | None = None,
        vel: Tensor | float | None = None,
    ) -> None:
        """Set joints in the rows of `mask`. Values broadcast to (num_envs, joints).

        Joints that mimic one of them are put where it has them, whatever they were given.
        """
        if pos is not None:
            self._scene.write("qpos", self.columns("qpos", joints), mask, pos)
        if vel is not None:
            self._scene.write("qvel", self.columns("qvel", joints), mask, vel)
        for joint in self._followers_of(joints) if self.mimics else ():
            mimic = self.mimics[joint]
            driver = mimic.driver or joint  # one that is held still has a constant law
            at, speed = self.joint_pos(driver), self.joint_vel(driver)
            if pos is not None:
                self._scene.write("qpos", self.columns("qpos", joint), mask, mimic.pos(at))
            self._scene.write("qvel", self.columns("qvel", joint), mask, mimic.slope(at) * speed)

    def _followers_of(self, joints: Patterns) -> list[str]:
        key = hashable(joints)
        if key not in self._followers:
            moved, self._followers[key] = set(self.find_joints(joints)), []
            for joint, mimic in self.mimics.items():
                if (mimic.driver or joint) in moved:
                    moved.add(joint)
                    self._followers[key].append(joint)
        return self._followers[key]

    def write_base(
        self,
        mask: Tensor,
        *,
        pos: Tensor | None = None,
        quat: Tensor | None = None,
        lin_vel_w: Tensor | None = None,
        ang_vel_w: Tensor | None = None,
    ) -> None:
        """Set the base in the rows of `mask`. Everything is in the world's frame."""
        if pos is not None:
            self._scene.write("qpos", self._base_columns("qpos", 0, 3), mask, pos)
        if quat is not None:
            self._scene.write("qpos", self._base_columns("qpos", 3, 7), mask, quat)
        if lin_vel_w is not None:
            self._scene.write("qvel", self._base_columns("qvel", 0, 3), mask, lin_vel_w)
        if ang_vel_w is not None:  # MuJoCo keeps it in the base's frame
            ang_vel_b = unrotate(self.base_rotation, ang_vel_w.expand(len(mask), 3))
            self._scene.write("qvel", self._base_columns("qvel", 3, 6), mask, ang_vel_b)

    def write_gains(
        self,
        mask: Tensor,
        joints: Patterns = ACTUATED,
        *,
        stiffness: Tensor | float | None = None,
        damping: Tensor | float | None = None,
    ) -> None:
        """Set the drives' gains in the rows of `mask`."""
        self.actuation.write_gains(mask, self.columns("drive", joints), stiffness, damping)

    def _read_joints(self, field: Literal["qpos", "qvel"], joints: Patterns) -> Tensor:
        scene = self._scene
        return scene.cached(
            (field, hashable(joints)), lambda: scene.read(field)[:, self.columns(field, joints)]
        )

    def _read_base(self, field: str, start: int, stop: int) -> Tensor:
        scene = self._scene
        return scene.cached(
            (field, start), lambda: scene.read(field)[:, self._base_columns(field, start, stop)]
        )

    def _base_columns(self, field: str, start: int, stop: int) -> slice:
        if not self._base:
            raise InputError(f"{self.file.name} has no free joint, so the robot has no moving base")
        return slice(self._base[field] + start, self._base[field] + stop)
