"""A legged robot whose settings follow from its file."""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import mujoco
import numpy as np
import torch
from torch import Tensor

from gaitway.config import Patterns, PerName, at, suggest
from gaitway.errors import InputError
from gaitway.sim.anatomy import Leg, find_mirror, lowest_point, posed
from gaitway.sim.drives import Drive, rounded
from gaitway.sim.ground import keep_only, settle_feet, stand_alone
from gaitway.sim.robot import Robot
from gaitway.sim.scene import Scene, sensor_columns

if TYPE_CHECKING:
    from gaitway.sim.terrain import Terrain

GRAVITY = 9.81
LEGS = "@legs"
"""In place of a pattern: the actuated joints of the legs."""

_NEGLIGIBLE_FRICTION = 0.008  # of `torque_scale`


class Legged(Robot, ABC):
    """A robot on a floor. Each setting that is null is inferred; the rest are as in `Robot`.

    `base` is the body that floats. The default pose is the file's, if it has one that stands, and
    is otherwise solved for. Gains suit the robot's weight and height, and replace the file's.
    `mirror` maps each joint to its twin on the other side, with a "-" in front if they turn
    opposite ways; false says that the robot is not symmetric.

    With `simplify`, only the feet and what a contact sensor watches collide, the feet with sliding
    friction alone. Slight joint friction and the file's sensors are dropped.
    """

    sides: tuple[str, ...]
    """Which foot is which."""
    phases: tuple[int, ...]
    """1 for the feet that swing in the first half of a stride, and -1 for the rest."""
    stride_time: float
    """In units of `time_scale`."""
    feet: tuple[str, ...]
    foot_geoms: tuple[str, ...]
    foot_bodies: tuple[str, ...] = ()
    """The same as `feet`, if those are bodies."""
    terrain: "Terrain | None" = None

    @abstractmethod
    def _find_legs(self, feet: Patterns | None) -> list[Leg]:
        """In the order of `sides`. It also names the feet."""

    @abstractmethod
    def _find_stance(self, must_stand: bool) -> np.ndarray: ...

    @abstractmethod
    def _suited_drive(self, joint: int, inertia: float) -> tuple[float, float, float]:
        """Stiffness, damping and effort limit, for a joint that moves so much inertia."""

    def _simplify_feet(self) -> None:
        """A subclass may give `foot_geoms` that are cheaper."""

    def __init__(
        self,
        *,
        file: Path,
        base: str | None = None,
        feet: Patterns | None = None,
        actuated: Patterns | None = None,
        keyframe: str | None = None,
        default_pos: PerName | None = None,
        stiffness: PerName | None = None,
        damping: PerName | None = None,
        effort_limit: PerName | None = None,
        no_load_speed: PerName | None = None,
        stall_effort: PerName | None = None,
        delay: int | dict[str, int] = 0,
        mirror: dict[str, str] | Literal[False] | None = None,
        simplify: bool = True,
    ) -> None:
        self._base_name, self._feet_patterns, self._has_pose = base, feet, bool(default_pos)
        super().__init__(
            file=file,
            actuated=actuated,
            keyframe=keyframe,
            default_pos=default_pos,
            stiffness=stiffness,
            damping=damping,
            effort_limit=effort_limit,
            no_load_speed=no_load_speed,
            stall_effort=stall_effort,
            delay=delay,
        )
        with at("mirror"):
            self.mirror = self._choose_mirror(mirror)
        """Each joint's twin, and the sign between their offsets from the default pose."""
        self.inferred |= {"base": self._base_name, "feet": self.feet}
        self.inferred["mirror"] = bool(self.mirror) and {
            joint: "-" * (sign < 0) + twin for joint, (twin, sign) in self.mirror.items()
        }
        for setting in "stiffness", "damping", "effort_limit":
            self.inferred[setting] = {
                name: getattr(drive, setting) for name, drive in self.drives.items()
            }
        self._drop_other_actuators(stated=actuated is not None and effort_limit is not None)
        moving = {self.file_model.joint(joint).name for leg in self.legs for joint in leg.chain}
        self.groups[LEGS] = [joint for joint in self.actuated if joint in moving]
        self._simplify = simplify
        for sensor in list(self.spec.sensors) if simplify else ():
            self.spec.delete(sensor)
        self._watch_feet()

    def _prepare_spec(self) -> None:
        tops = {body.name: body for body in self.spec.worldbody.bodies}
        with at("base"):
            if not tops:
                raise InputError(f"{self.file} has no bodies")
            if self._base_name is None:
                self._base_name = max(tops, key=lambda name: len(tops[name].find_all("joint")))
            body = self.spec.body(self._base_name)
            while body and body.parent and body.name not in tops and not body.joints:
                body = body.parent  # a link that is fixed to the base stands for it
            if body is None or body.name not in tops:
                hint = suggest(self._base_name, tops, "such bodies")
                raise InputError(f'"{self._base_name}" is no child of the world. {hint}')
            self._base_name = body.name
            self.floor = stand_alone(self.spec, tops[self._base_name])

    def _default_qpos(self, keyframe: str | None) -> np.ndarray:
        with at("feet"):
            self.legs = self._find_legs(self._feet_patterns)
        if keyframe is not None:
            return super()._default_qpos(keyframe)
        with at("default_pos"):
            return self._find_stance(must_stand=not self._has_pose).round(4) + 0.0  # not -0

    def _default_drives(self) -> dict[str, Drive]:
        """The default pose is settled by now, so this is also where the robot is measured."""
        model = self.file_model
        self.standing = data = posed(model, self.default_qpos)
        self.mass = float(model.body_mass.sum())
        self.height = -min(lowest_point(data, leg.foot) for leg in self.legs)
        """Of the base above the ground, in the default pose."""
        self.hip_height = self.height + float(
            np.mean([leg.hip_position(data)[2] for leg in self.legs])
        )
        if min(self.height, self.hip_height) <= 0:
            raise InputError("default_pos: the feet are not below the base")
        self.default_qpos[:7] = [0, 0, self.height, 1, 0, 0, 0]
        self.torque_scale = self.mass * GRAVITY * self.hip_height
        """In N·m: the torque that the legs work at."""
        self.time_scale = math.sqrt(self.hip_height / GRAVITY)
        """In seconds. Robots of different sizes move alike when their times are in this unit."""

        mujoco.mj_forward(model, data)
        inertia = np.zeros((model.nv, model.nv))
        mujoco.mj_fullM(model, data, inertia)
        mobility = np.diag(np.linalg.inv(inertia))
        drives = super()._default_drives()
        for name, drive in drives.items():
            joint = model.joint(name)
            suited = self._suited_drive(joint.id, 1 / mobility[joint.dofadr[0]])
            drive.stiffness, drive.damping, effort = map(rounded, suited)
            drive.passive_damping, drive.is_pd = 0, True
            if math.isinf(drive.effort_limit):
                drive.effort_limit = effort
        return drives

    def _choose_mirror(
        self, given: dict[str, str] | Literal[False] | None
    ) -> dict[str, tuple[str, float]]:
        if given is False:
            return {}
        model = self.file_model
        found = find_mirror(self.standing, self.legs) or {}
        mirror = {
            model.joint(joint).name: (model.joint(twin).name, sign)
            for joint, (twin, sign) in found.items()
        }
        stated: dict[str, tuple[str, float]] = {}
        for pattern, text in (given or {}).items():
            sign = -1.0 if text.startswith("-") else 1.0
            (joint, *more), (twin, *others) = map(self.find_joints, (pattern, text.lstrip("-")))
            if more or others:
                raise InputError(f'"{pattern}: {text}" must name one joint on each side')
            stated[joint] = twin, sign
            mirror[twin] = joint, sign
        mirror |= stated
        for joint in self.joints if mirror else ():
            if joint not in mirror:
                raise InputError(f"{joint} has no twin")
            twin, sign = mirror[joint]
            if mirror[twin] != (joint, sign):
                raise InputError(f"{joint} has the twin {twin}, which does not have it back")
        return {joint: mirror[joint] for joint in self.joints if mirror}

    def _drop_other_actuators(self, stated: bool) -> None:
        """The drives replace all of the file's actuators, but only a joint's can be read."""
        ours = sum(2 if drive.slope else 1 for drive in self.drives.values())
        for actuator in list(self.spec.actuators)[:-ours]:
            if not stated:
                raise InputError(
                    f"actuated: the file has an actuator on {actuator.target}, which is no joint. "
                    "Give the joints to drive in its place, and their robot.effort_limit"
                )
            self.spec.delete(actuator)

    def complete(self) -> None:
        if not self._simplify:
            return
        settle_feet(self.spec, self.model, self.default_qpos, self.foot_geoms, self.floor)
        self._simplify_feet()
        keep_only(self.spec, self.model, {self.floor, *self.foot_geoms, *self.watched})
        for joint in self.spec.joints:  # each joint with friction is a constraint to solve
            if joint.frictionloss < _NEGLIGIBLE_FRICTION * self.torque_scale:
                joint.frictionloss = 0

    def _watch_feet(self) -> None:
        self._first_foot_sensor = len(self.spec.sensors)
        for name, leg in zip(self.feet, self.legs, strict=True):
            site = self.spec.body(self.file_model.body(self.file_model.geom_bodyid[leg.foot]).name)
            self.spec.add_sensor(
                type=mujoco.mjtSensor.mjSENS_FRAMEPOS,
                objtype=mujoco.mjtObj.mjOBJ_SITE,
                objname=site.add_site(name=f"{name}_tip_", pos=leg.tip).name,
            )

    def bind(self, scene: Scene) -> None:
        super().bind(scene)
        first, data = self._first_foot_sensor, self.standing
        columns = sensor_columns(scene.model, [first, first + len(self.legs) - 1])
        tips = scene.backend.trace("sensordata")[:, -1, columns]
        self._tips = tips.unflatten(1, (-1, 3)).permute(2, 1, 0)
        self._soles = scene.owner.tensor(
            [[leg.tip_position(data)[2] - lowest_point(data, leg.foot)] for leg in self.legs]
        )

    def foot_pos(self) -> Tensor:
        """Each sole's place in the last substep, for rewards. Shape (num_envs, feet, 3).

        The step leaves it behind at no cost. It means nothing before an episode's first step.
        """
        return self._scene.cached("foot_pos", self._foot_pos)

    def _foot_pos(self) -> Tensor:
        tips = self._tips.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        tips[2].sub_(self._soles)
        return tips.permute(2, 1, 0)

    def foot_clearance(self) -> Tensor:
        """Each foot's height above the ground, as of `foot_pos`. Shape (num_envs, feet)."""
        x, y, z = self.foot_pos().unbind(2)
        return z if self.terrain is None else z - self.terrain.height(x, y)

    @property
    def base_height(self) -> Tensor:
        """Above the mean of the ground around it. Shape (num_envs,)."""
        return self._scene.cached("base_height", self._base_height)

    def _base_height(self) -> Tensor:
        x, y, z = self.base_pos.unbind(1)
        return z if self.terrain is None else z - self.terrain.height(x, y, "around")


def legged(robot: Robot) -> Legged:
    if not isinstance(robot, Legged):
        raise InputError("needs a robot that is a Quadruped or a Biped")
    return robot


def height_of(robot: Robot) -> Tensor:
    """The base's height above a terrain or, without one, in the world. Shape (num_envs,)."""
    return robot.base_height if isinstance(robot, Legged) else robot.base_pos[:, 2]
