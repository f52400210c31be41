"""A robot: its model, its drives, and its state in every env."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import mujoco
import numpy as np
import torch
from torch import Tensor

from gaitway.config import Patterns, PerName, at, hashable, match, per_name, suggest
from gaitway.errors import InputError
from gaitway.rows import Columns, as_columns, put
from gaitway.sim.cpu import require_batch
from gaitway.sim.drives import Drive, install_drives, is_scalar, joint_actuators, read_drive
from gaitway.sim.mjcf import compile_spec, read_spec
from gaitway.sim.rotations import quat_to_matrix, rotate, unrotate

if TYPE_CHECKING:
    from gaitway.sim.scene import Scene

ACTUATED = "@actuated"
"""In place of a pattern: the actuated joints, in the order of the action terms."""

_MOST_DELAY = 1000

Target = Literal["pos", "vel", "effort"]


class Robot:
    """A robot from an MJCF file. Each setting that is null is read from the file.

    `actuated` are the joints with a drive: those with an actuator, or all if none has one.
    `keyframe` gives the default pose ("home" if there is one, else the first), and `default_pos`
    changes joints of it. `stiffness`, `damping` and `effort_limit` set the drives' PD law; a
    `damping` that is given also replaces the joint's own. Targets take effect `delay` physics
    steps late.

    What the reading methods return is shared between terms: do not write to it.
    """

    def __init__(
        self,
        *,
        file: Path,
        actuated: Patterns | None = None,
        keyframe: str | None = None,
        default_pos: PerName | None = None,
        stiffness: PerName | None = None,
        damping: PerName | None = None,
        effort_limit: PerName | None = None,
        delay: int = 0,
    ) -> None:
        require_batch()
        if not 0 <= delay <= _MOST_DELAY:
            raise InputError(f"delay: must be from 0 to {_MOST_DELAY}, not {delay}")
        self.file, self._delay = file, delay
        self.watched: set[str] = set()
        """The geoms whose contacts some sensor reads."""
        self.inferred: dict[str, Any] = {}
        """The values found for settings that were null."""
        with at("file"):
            self.spec = read_spec(file)
        self._prepare_spec()
        with at("file"):
            model = self.file_model = compile_spec(self.spec, file)
        ids = [joint for joint in range(model.njnt) if is_scalar(model, joint)]
        self.joints: list[str] = [model.joint(joint).name for joint in ids]
        """The hinge and slide joints, in the file's order."""
        self.joint_range = np.where(
            model.jnt_limited[ids, None], model.jnt_range[ids], [-np.inf, np.inf]
        )
        self._qpos_ids, self._dof_ids = model.jnt_qposadr[ids], model.jnt_dofadr[ids]

        with at("actuated"):
            driven = [model.joint(joint).name for joint in sorted(joint_actuators(model))]
            self.actuated: list[str] = (
                (driven or self.joints) if actuated is None else self.find_joints(actuated)
            )
        self.default_qpos = self._default_qpos(keyframe)
        with at("default_pos"):
            pose = per_name(default_pos, self.joints, self.default_qpos[self._qpos_ids])
        self.default_qpos[self._qpos_ids] = pose
        self.default_pos = dict(zip(self.joints, pose, strict=True))
        self.drives = self._default_drives()
        self._set_drives(stiffness=stiffness, damping=damping, effort_limit=effort_limit)
        self.inferred |= {"actuated": tuple(self.actuated), "default_pos": self.default_pos}
        for key in list(self.spec.keys):  # their sizes are those of the file's actuators
            self.spec.delete(key)
        install_drives(self.spec, model, self.drives)

    def _prepare_spec(self) -> None:
        """A subclass may edit `self.spec` here, before anything is read from it."""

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
        model = self.file_model
        return {name: read_drive(model, model.joint(name).id) for name in self.actuated}

    def _set_drives(self, **settings: PerName | None) -> None:
        names, drives = list(self.drives), list(self.drives.values())
        for setting, value in settings.items():
            with at(setting):
                given = per_name(value, names, math.nan, "actuated joints")
                for name, drive, number in zip(names, drives, given, strict=True):
                    if math.isnan(number):
                        continue
                    is_limit = setting == "effort_limit"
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

    def complete(self) -> None:
        """A subclass may edit `self.spec` here, after the sensors have."""

    def bind(self, scene: "Scene") -> None:
        """Join a scene that has been compiled."""
        self._scene, model, owner = scene, scene.model, scene.owner
        self._drive_names, count = list(self.drives), len(self.drives)
        self._first_drive = len(model.actuator_trnid) - count
        self._ctrl = slice(model.nu - count, None)
        self._efforts = scene.backend.trace("actuator_force")[:, :, model.nout - count :]
        self._columns: dict[Any, Columns] = {}
        self._default = owner.tensor(self.default_qpos)
        self._rest = owner.tensor([self.default_pos[name] for name in self.drives])
        self.targets = {
            target: owner.buffer(f"{target}_target", count, lasting=target == "pos")
            for target in ("pos", "vel", "effort")
        }
        self.stiffness, self.damping = (
            owner.buffer(name, count, lasting=True) for name in ("stiffness", "damping")
        )
        self.stiffness[:] = owner.tensor([drive.stiffness for drive in self.drives.values()])
        self.damping[:] = owner.tensor([drive.damping for drive in self.drives.values()])
        if self._delay:
            self._queue = owner.buffer("queue", self._delay, 3, count, lasting=True)
        free = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE.value)
        starts = {"qpos": model.jnt_qposadr, "qvel": model.jnt_dofadr} if free.size else {}
        self._base = {field: int(start[free[0]]) for field, start in starts.items()}

    def reset(self, mask: Tensor) -> None:
        put(self.targets["pos"], mask, self._rest)
        if self._delay:
            put(self._queue, mask, torch.stack(list(self.targets.values()), 1)[:, None])
        self.hold(mask)

    def hold(self, mask: Tensor) -> None:
        """Make the physics' controls those of the present targets, as sensors should find them."""
        ctrl = self._control(self.stiffness, self.damping, *self.targets.values())
        self._scene.write("ctrl", self._ctrl, mask, ctrl)

    def controls(self, substeps: int) -> Tensor | None:
        """Pass the targets on to the physics. If they differ by substep, returns all controls."""
        ctrl = self._scene.backend.state("ctrl")
        if not self._delay:
            ctrl[:, self._ctrl] = self._control(
                self.stiffness, self.damping, *self.targets.values()
            )
            return None
        newest = torch.stack(list(self.targets.values()), 1)[:, None]
        queue = torch.cat([self._queue, newest.expand(-1, substeps, -1, -1)], 1)
        self._queue.copy_(queue[:, substeps:])
        ctrl = ctrl[:, None].repeat(1, substeps, 1)
        ctrl[:, :, self._ctrl] = self._control(
            self.stiffness[:, None], self.damping[:, None], *queue[:, :substeps].unbind(2)
        )
        return ctrl

    @staticmethod
    def _control(kp: Tensor, kd: Tensor, pos: Tensor, vel: Tensor, effort: Tensor) -> Tensor:
        return effort.addcmul(kp, pos).addcmul_(kd, vel)

    def find_joints(self, patterns: Patterns) -> list[str]:
        """The joints that `patterns` match, in the order asked for."""
        if patterns == ACTUATED:
            return list(self.actuated)
        return [self.joints[index] for index in match(patterns, self.joints, "joints")]

    def find_actuated(self, patterns: Patterns) -> list[str]:
        if patterns == ACTUATED:
            return list(self.actuated)
        names = list(self.drives)
        return [names[index] for index in match(patterns, names, "actuated joints")]

    def columns(self, field: Literal["qpos", "qvel", "drive"], joints: Patterns) -> Columns:
        """Where `joints` are in MuJoCo's `qpos` or `qvel`, or in the targets and gains."""
        key = field, hashable(joints)
        if key not in self._columns:
            if field == "drive":
                ids = [self._drive_names.index(name) for name in self.find_actuated(joints)]
            else:
                table = self._qpos_ids if field == "qpos" else self._dof_ids
                ids = [int(table[self.joints.index(name)]) for name in self.find_joints(joints)]
            self._columns[key] = as_columns(ids, self._default.device)
        return self._columns[key]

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
        return self._efforts[:, :, self.columns("drive", joints)].float()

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
        bias = self._scene.backend.parameter("actuator_biasprm")[:, self._first_drive :]
        for gains, value, place in (self.stiffness, stiffness, 1), (self.damping, damping, 2):
            if value is not None:
                put(gains, mask, value, self.columns("drive", joints))
                put(bias[:, :, place], mask, -gains)
        self.hold(mask)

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
