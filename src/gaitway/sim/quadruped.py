"""A four-legged robot whose settings follow from its file."""

import math
from pathlib import Path
from typing import Literal

import mujoco
import numpy as np
import torch
from torch import Tensor

from gaitway.config import Patterns, PerName, at, match, suggest
from gaitway.errors import InputError
from gaitway.sim.anatomy import find_legs, find_mirror, lowest_point, posed
from gaitway.sim.drives import Drive, rounded
from gaitway.sim.ground import keep_only_feet, stand_alone
from gaitway.sim.mjcf import names_of
from gaitway.sim.robot import Robot
from gaitway.sim.scene import Scene, sensor_columns
from gaitway.sim.stance import find_stance

_GRAVITY = 9.81

# A robot's weight times its hip height is the torque that its legs work at, and the square root
# of hip height over gravity is the time that they work in. Each constant is in those units.
_STIFFNESS = 1.5
_DAMPING_TIME = 0.15
_EFFORT = 0.8
_NEGLIGIBLE_FRICTION = 0.008


class Quadruped(Robot):
    """A quadruped on a plane. Each setting that is null is inferred; the rest are as in `Robot`.

    `base` is the body that floats, and `feet` are four geoms. The default pose is the file's, if
    it has one that stands, and is otherwise solved for. Gains suit the robot's weight and height,
    and replace the file's. `mirror` maps each joint to its twin on the other side, with a "-" in
    front if they turn opposite ways; false says that the robot is not symmetric.

    With `simplify`, only the feet and what a contact sensor watches collide, the feet with sliding
    friction alone. Slight joint friction and the file's sensors are dropped.
    """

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
            if self._base_name not in tops:
                hint = suggest(self._base_name, tops, "such bodies")
                raise InputError(f'"{self._base_name}" is no child of the world. {hint}')
            self.floor = stand_alone(self.spec, tops[self._base_name])

    def _default_qpos(self, keyframe: str | None) -> np.ndarray:
        model = self.file_model
        with at("feet"):
            named = self._feet_patterns
            feet = None if named is None else match(named, names_of(model, "geom"), "geoms")
            self._legs = find_legs(model, feet)
        self.feet = tuple(model.geom(leg.foot).name for leg in self._legs)
        """Front left, front right, hind left, hind right."""
        if keyframe is not None:
            return super()._default_qpos(keyframe)
        with at("default_pos"):
            return find_stance(model, self._legs, must_stand=not self._has_pose).round(4)

    def _default_drives(self) -> dict[str, Drive]:
        """The default pose is settled by now, so this is also where the robot is measured."""
        model = self.file_model
        self._standing = data = posed(model, self.default_qpos)
        self.mass = float(model.body_mass.sum())
        self.height = -min(lowest_point(data, leg.foot) for leg in self._legs)
        """Of the base above the ground, in the default pose."""
        self.hip_height = self.height + float(
            np.mean([leg.hip_position(data)[2] for leg in self._legs])
        )
        if min(self.height, self.hip_height) <= 0:
            raise InputError("default_pos: the feet are not below the base")
        self.default_qpos[:7] = [0, 0, self.height, 1, 0, 0, 0]
        self._torque = self.mass * _GRAVITY * self.hip_height
        self.time_scale = math.sqrt(self.hip_height / _GRAVITY)
        """In seconds. Robots of different sizes move alike when their times are in this unit."""

        mujoco.mj_forward(model, data)
        inertia = np.zeros((model.nv, model.nv))
        mujoco.mj_fullM(model, data, inertia)
        mobility = np.diag(np.linalg.inv(inertia))
        drives = super()._default_drives()
        for name, drive in drives.items():
            stiffness = _STIFFNESS * self._torque
            damping = _DAMPING_TIME * self.time_scale * stiffness
            # A light link, such as a gripper's, would chatter in the file's own time step.
            bearable = 1 / (mobility[model.joint(name).dofadr[0]] * model.opt.timestep)
            softening = min(1, bearable / damping)
            drive.stiffness = rounded(stiffness * softening)
            drive.damping = rounded(damping * softening)
            drive.passive_damping, drive.is_pd = 0, True
            if math.isinf(drive.effort_limit):
                drive.effort_limit = rounded(_EFFORT * self._torque)
        return drives

    def _choose_mirror(
        self, given: dict[str, str] | Literal[False] | None
    ) -> dict[str, tuple[str, float]]:
        if given is False:
            return {}
        model = self.file_model
        found = find_mirror(self._standing, self._legs) or {}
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
        keep_only_feet(
            self.spec, self.model, self.default_qpos, self.feet, self.floor, self.watched
        )
        for joint in self.spec.joints:  # each joint with friction is a constraint to solve
            if joint.frictionloss < _NEGLIGIBLE_FRICTION * self._torque:
                joint.frictionloss = 0

    def _watch_feet(self) -> None:
        self._first_foot_sensor = len(self.spec.sensors)
        for name, leg in zip(self.feet, self._legs, strict=True):
            site = self.spec.body(self.file_model.body(self.file_model.geom_bodyid[leg.foot]).name)
            self.spec.add_sensor(
                type=mujoco.mjtSensor.mjSENS_FRAMEPOS,
                objtype=mujoco.mjtObj.mjOBJ_SITE,
                objname=site.add_site(name=f"{name}_tip_", pos=leg.tip).name,
            )

    def bind(self, scene: Scene) -> None:
        super().bind(scene)
        sensors = list(range(self._first_foot_sensor, self._first_foot_sensor + 4))
        tips = scene.backend.trace("sensordata")[:, -1, sensor_columns(scene.model, sensors)]
        self._tip_heights = tips[:, 2::3].T
        data = self._standing
        self._soles = scene.owner.tensor(
            [[leg.tip_position(data)[2] - lowest_point(data, leg.foot)] for leg in self._legs]
        )

    def foot_clearance(self) -> Tensor:
        """Each foot's height above the floor in the last substep, for rewards: (num_envs, 4).

        The step leaves it behind at no cost. It means nothing before an episode's first step.
        """
        heights = self._tip_heights.to(
            torch.float32, memory_format=torch.contiguous_format, copy=True
        )
        return heights.sub_(self._soles).T
