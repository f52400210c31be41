"""What a robot's file and settings say: its model, its default pose and its drives."""

import math
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from gaitway.config import Patterns, PerName, at, match, per_name, suggest
from gaitway.errors import InputError
from gaitway.sim.cpu import require_batch
from gaitway.sim.drives import (
    TENDON,
    Drive,
    install_drives,
    is_scalar,
    joint_actuators,
    read_drive,
    tendon_actuators,
)
from gaitway.sim.files import read_robot
from gaitway.sim.mimic import find_mimics, follow
from gaitway.sim.mjcf import compile_spec
from gaitway.sim.overlaps import exclude_overlaps

ACTUATED = "@actuated"
"""In place of a pattern: the actuated joints, in the order of the action terms."""

_MOST_DELAY = 1000


class Description:
    """The part of a `Robot` that needs no scene. The settings are explained there."""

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
            self.spec, notes, self._is_urdf = read_robot(file)
        self.notes: list[str] = notes
        """What was repaired, guessed or left out in reading the file, a sentence each."""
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
        self.mimics = find_mimics(model)
        """The joints that follow another."""

        with at("actuated"):
            driven = [model.joint(joint).name for joint in sorted(joint_actuators(model))]
            if not driven and tendons is None:
                driven = [joint for joint in self.joints if joint not in self.mimics]
            self.actuated: list[str] = driven if actuated is None else self.find_joints(actuated)
        with at("tendons"):
            pulled = self.actuated_tendons()
            self.tendons: list[str] = (
                self._default_tendons()
                if tendons is None
                else [pulled[index] for index in match(tendons, pulled, "actuated tendons")]
            )
        self.default_qpos = self._default_qpos(keyframe)
        self._set_pose(default_pos)
        self.drives = self._default_drives()
        self._set_drives(stiffness=stiffness, damping=damping, effort_limit=effort_limit)
        self._set_motors(no_load_speed, stall_effort, delay)
        self.inferred |= {"actuated": tuple(self.actuated), "default_pos": self.default_pos}
        if self._is_urdf:
            self.notes += exclude_overlaps(self.spec, model, [self._zero_pose(), self.default_qpos])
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
                return self._zero_pose()
            keyframe = "home" if "home" in names else names[0]
        if keyframe not in names:
            hint = suggest(keyframe, names, "keyframes")
            raise InputError(f'keyframe: the file has none called "{keyframe}". {hint}')
        return model.key_qpos[names.index(keyframe)].copy()

    def _zero_pose(self) -> np.ndarray:
        """A URDF has no pose but zero, which is often outside a joint's range."""
        qpos = self.file_model.qpos0.copy()
        if self._is_urdf:
            qpos[self._qpos_ids] = qpos[self._qpos_ids].clip(*self.joint_range.T)
            follow(self.file_model, self.mimics, qpos)
        return qpos

    def _set_pose(self, given: PerName | None) -> None:
        qpos, ids = self.default_qpos, self._qpos_ids
        with at("default_pos"):
            asked = np.array(per_name(given, self.joints, math.nan))
            qpos[ids] = per_name(given, self.joints, qpos[ids])
        follow(self.file_model, self.mimics, qpos)
        self.default_pos: dict[str, float] = dict(zip(self.joints, qpos[ids].tolist(), strict=True))
        for index in np.flatnonzero(np.abs(qpos[ids] - asked) > 1e-3):
            joint = self.joints[index]
            self.notes.append(
                f"{joint} is coupled to {self.mimics[joint].driver or 'a fixed position'}, so its "
                f"default_pos is {self.default_pos[joint]:g} and not {asked[index]:g}."
            )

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
