"""A robot: its model, its drives, and its state in every env."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import mujoco
import numpy as np
from torch import Tensor

from gaitway.config import Patterns, PerName, at, hashable, match, per_name, suggest
from gaitway.errors import InputError
from gaitway.rows import Columns, as_columns
from gaitway.sim.actuation import Actuation
from gaitway.sim.chain import Chain
from gaitway.sim.cpu import require_batch
from gaitway.sim.drives import (
    TENDON,
    Drive,
    check_motors,
    install_drives,
    is_scalar,
    joint_actuators,
    read_drive,
    tendon_actuators,
)
from gaitway.sim.mjcf import compile_spec, read_spec
from gaitway.sim.rotations import quat_to_matrix, rotate, unrotate

if TYPE_CHECKING:
    from gaitway.sim.scene import Scene

ACTUATED = "@actuated"
"""In place of a pattern: the actuated joints, in the order of the action terms."""

_MOST_DELAY = 1000


class Robot:
    """A robot from an MJCF file. Each setting that is null is read from the file.

    `actuated` are the joints with a drive: those with an actuator, or all if none has one.
    `keyframe` gives the default pose ("home" if there is one, else the first), and `default_pos`
    changes joints of it. `stiffness`, `damping` and `effort_limit` set the drives' PD law; a
    `damping` that is given also replaces the joint's own. A `no_load_speed` makes a drive a DC
    motor, whose effort falls from `stall_effort` at rest to zero at that speed. Targets take effect
    `delay` physics steps late. The file's actuators on `tendons` become such drives too.

    What the reading methods return is shared between terms: do not write to it.
    """

    def __init__(
        self,
        *,
        file: Path,
        actuated: Patterns | None = None,
        tendons: Patterns | None = None,
        keyframe: str | None = None,
        default_pos: PerName | None = None,
        stiffness: PerName | None = None,
        damping: PerName | None = None,
        effort_limit: PerName | None = None,
        no_load_speed: PerName | None = None,
        stall_effort: PerName | None = None,
        delay: int | dict[str, int] = 0,
    ) -> None:
        require_batch()
        self.file = file
        self.groups: dict[str, list[str]] = {}
        """Joints by a name that stands in place of a pattern, beside "@actuated"."""
        self.watched: set[str] = set()
        """The geoms that must stay able to collide: objects, and what some sensor reads."""
        self.inferred: dict[str, Any] = {}
        """The values found for settings that were null."""
        with at("file"):
            self.spec = read_spec(file)
        self._prepare_spec()
        with at("file"):
            model = self.file_model = compile_spec(self.spec, file)
        self.model = model
        """The file's model, with the scene's objects once they are added."""
        ids = [joint for joint in range(model.njnt) if is_scalar(model, joint)]
        self.joints: list[str] = [model.joint(joint).name for joint in ids]
        """The hinge and slide joints, in the file's order."""
        self.joint_range = np.where(
            model.jnt_limited[ids, None], model.jnt_range[ids], [-np.inf, np.inf]
        )
        self._qpos_ids, self._dof_ids = model.jnt_qposadr[ids], model.jnt_dofadr[ids]

        with at("actuated"):
            driven = [model.joint(joint).name for joint in sorted(joint_actuators(model))]
            if not driven and tendons is None:
                driven = list(self.joints)
            self.actuated: list[str] = driven if actuated is None else self.find_joints(actuated)
        with at("tendons"):
            pulled = self.actuated_tendons()
            self.tendons: list[str] = (
                self._default_tendons()
                if tendons is None
                else [pulled[index] for index in match(tendons, pulled, "actuated tendons")]
            )
        self.default_qpos = self._default_qpos(keyframe)
        with at("default_pos"):
            pose = per_name(default_pos, self.joints, self.default_qpos[self._qpos_ids])
        self.default_qpos[self._qpos_ids] = pose
        self.default_pos = dict(zip(self.joints, pose, strict=True))
        self.drives = self._default_drives()
        self._set_drives(stiffness=stiffness, damping=damping, effort_limit=effort_limit)
        self._set_motors(no_load_speed, stall_effort, delay)
        self.inferred |= {"actuated": tuple(self.actuated), "default_pos": self.default_pos}
        for key in list(self.spec.keys):  # their sizes are those of the file's actuators
            self.spec.delete(key)
        install_drives(self.spec, model, self.drives)

    def _prepare_spec(self) -> None:
        """A subclass may edit `self.spec` here, before anything is read from it."""

    def actuated_tendons(self) -> list[str]:
        return list(tendon_actuators(self.file_model))

    def _default_tendons(self) -> list[str]:
        return []

    def _default_qpos(self, keyframe: str | None) -> np.ndarray:
        model = self.file_model
        names = [model.key(key).name for key in range(model.nkey)]
        if keyframe is None:
            if not names:
                return model.qpos0.copy()
            keyframe = "home" if "home" in names else names[0]
        if keyframe not in names:
            hint = suggest(keyframe, names, "keyframes")
            raise InputError(f'keyframe: the file has none called "{keyframe}". {hint}')
        return model.key_qpos[names.index(keyframe)].copy()

    def _default_drives(self) -> dict[str, Drive]:
        return {name: read_drive(self.file_model, name) for name in self.actuated + self.tendons}

    def _set_drives(self, **settings: PerName | None) -> None:
        names, drives = list(self.drives), list(self.drives.values())
        for setting, value in settings.items():
            with at(setting):
                given = per_name(value, names, math.nan, "actuated joints")
                for name, drive, number in zip(names, drives, given, strict=True):
                    if math.isnan(number):
                        continue
                    is_limit = setting not in ("stiffness", "damping")
                    if not (number > 0 if is_limit else 0 <= number < math.inf):
                        raise InputError(f"{name} cannot have {number}")
                    setattr(drive, setting, number)
                    drive.is_pd |= setting == "stiffness"
                    if setting == "damping":
                        drive.passive_damping = 0
        for name, drive in self.drives.items():
            if not drive.is_pd:
                raise InputError(
                    f"stiffness: the file's actuator on {name} is no motor or PD servo, "
                    "so give the joint a stiffness and a damping"
                )

    def _set_motors(
        self, speed: PerName | None, stall: PerName | None, delay: int | dict[str, int]
    ) -> None:
        self._set_drives(no_load_speed=speed, stall_effort=stall)
        with at("delay"):
            delays = per_name(delay, list(self.drives), 0, "actuated joints")
        for (name, drive), steps in zip(self.drives.items(), delays, strict=True):
            if not 0 <= steps <= _MOST_DELAY:
                raise InputError(f"delay: must be from 0 to {_MOST_DELAY}, not {steps:g}")
            if math.isinf(drive.slope):
                raise InputError(f"stall_effort: {name} has no effort limit, so it needs one")
            if math.isfinite(drive.stall_effort) and not drive.slope:
                raise InputError(f"no_load_speed: {name} has a stall_effort, so it needs one")
            drive.delay = int(steps)

    def rest(self, drive: str) -> float:
        """The position of a joint, or the length of a tendon, in the default pose."""
        if drive not in self.tendons:
            return self.default_pos[drive]
        data = mujoco.MjData(self.file_model)
        data.qpos[:] = self.default_qpos[: self.file_model.nq]
        mujoco.mj_fwdPosition(self.file_model, data)
        return float(data.ten_length[self.file_model.tendon(drive.removeprefix(TENDON)).id])

    def include_objects(self) -> None:
        """Take in the bodies that were added to `spec`, which come after the robot's."""
        with at("objects"):
            self.model = compile_spec(self.spec, self.file)
        self.default_qpos = np.r_[self.default_qpos, self.model.qpos0[self.file_model.nq :]]

    def complete(self) -> None:
        """A subclass may edit `self.spec` here, after the sensors have."""

    def bind(self, scene: "Scene") -> None:
        """Join a scene that has been compiled."""
        self._scene, model = scene, self.file_model
        check_motors(scene.model, self.drives)
        self._columns: dict[Any, Columns] = {}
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

    def find_joints(self, patterns: Patterns) -> list[str]:
        """The joints that `patterns` match, in the order asked for."""
        return self._find(patterns, self.joints, "joints")

    def find_actuated(self, patterns: Patterns) -> list[str]:
        names = [name for name in self.drives if name not in self.tendons]
        return self._find(patterns, names, "actuated joints")

    def find_tendons(self, patterns: Patterns) -> list[str]:
        if not self.tendons:
            raise InputError("the robot has no driven tendon. Name some as robot.tendons")
        return self._find(patterns, self.tendons, "driven tendons")

    def _find(self, patterns: Patterns, names: list[str], kind: str) -> list[str]:
        if patterns == ACTUATED:
            return list(self.actuated)
        if isinstance(patterns, str) and patterns in self.groups:
            return list(self.groups[patterns])
        return [names[index] for index in match(patterns, names, kind)]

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
            return self.base_pos + rotate(self.base_rotation, pos), self.base_rotation @ rotation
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
        """Set joints in the rows of `mask`. Values broadcast to (num_envs, joints)."""
        if pos is not None:
            self._scene.write("qpos", self.columns("qpos", joints), mask, pos)
        if vel is not None:
            self._scene.write("qvel", self.columns("qvel", joints), mask, vel)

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
        scene, columns = self._scene, self._base_columns(field, start, stop)
        return scene.cached((field, start), lambda: scene.read(field)[:, columns])

    def _base_columns(self, field: str, start: int, stop: int) -> slice:
        if not self._base:
            raise InputError(f"{self.file.name} has no free joint, so the robot has no moving base")
        return slice(self._base[field] + start, self._base[field] + stop)
