"""Things in a scene beside the robot. Each is built as `cls(robot, name, **settings)`."""

import math
from typing import TYPE_CHECKING, Literal

import mujoco
import torch
from torch import Tensor

from gaitway.errors import InputError
from gaitway.sim.ground import EVERYTHING
from gaitway.sim.robot import Robot
from gaitway.sim.rotations import quat_to_matrix, rotate, unrotate

if TYPE_CHECKING:
    from gaitway.sim.scene import Scene

_SIZES = {"box": 3, "sphere": 1, "cylinder": 2, "capsule": 2}


class SceneObject:
    """Adds a body called `name` to the robot's spec. A subclass gives the body its geoms."""

    def __init__(
        self, robot: Robot, name: str, pos: tuple[float, float, float], free: bool
    ) -> None:
        if robot.spec.body(name) or robot.spec.geom(name):
            raise InputError(f'the robot\'s file already has a part called "{name}"')
        if not all(map(math.isfinite, pos)):
            raise InputError("pos: must be finite")
        self.name, self.is_free, self._robot = name, free, robot
        self.body = robot.spec.worldbody.add_body(name=name, pos=pos)
        if free:
            self.body.add_freejoint(name=f"{name}_free_")
        self._pose = [*pos, 1.0, 0.0, 0.0, 0.0]

    def add_geom(self, friction: float, **settings: object) -> None:
        """One that collides with everything, whatever defaults the robot's file has.

        Its friction is that of its contacts with the robot, and with objects that are fixed.
        """
        if not 0 <= friction < math.inf:
            raise InputError(f"friction: cannot be {friction}")
        blank = mujoco.MjSpec()
        plain, geom = blank.worldbody.add_geom(), self.body.add_geom(name=self.name)
        for setting in (
            "pos",
            "quat",
            "alt",
            "fromto",
            "condim",
            "solref",
            "solimp",
            "margin",
            "gap",
            "group",
            "meshname",
        ):
            setattr(geom, setting, getattr(plain, setting))
        geom.contype = geom.conaffinity = EVERYTHING
        geom.friction, geom.priority = [friction, *plain.friction[1:]], 1 + self.is_free
        for setting, value in settings.items():
            setattr(geom, setting, value)
        self._robot.watched.add(self.name)

    def bind(self, scene: "Scene") -> None:
        self._scene = scene
        self.default_pose = scene.owner.tensor(self._pose)
        """Position and quaternion. Shape (7,)."""
        if self.is_free:
            joint = scene.model.joint(f"{self.name}_free_")
            self._starts = {"qpos": int(joint.qposadr[0]), "qvel": int(joint.dofadr[0])}

    @property
    def pos(self) -> Tensor:
        """In the world's frame, as the rest are."""
        return self._read("qpos", 0, 3)

    @property
    def quat(self) -> Tensor:
        return self._read("qpos", 3, 7)

    @property
    def rotation(self) -> Tensor:
        """From the object's frame to the world's. Shape (num_envs, 3, 3)."""
        return self._scene.cached((self.name, "rotation"), lambda: quat_to_matrix(self.quat))

    @property
    def lin_vel(self) -> Tensor:
        return self._read("qvel", 0, 3)

    @property
    def ang_vel(self) -> Tensor:
        return rotate(self.rotation, self._read("qvel", 3, 6))

    def write(
        self,
        mask: Tensor,
        *,
        pos: Tensor | None = None,
        quat: Tensor | None = None,
        lin_vel: Tensor | None = None,
        ang_vel: Tensor | None = None,
    ) -> None:
        """Set the rows in `mask`."""
        if not self.is_free:
            raise InputError(f"the object {self.name} is fixed")
        for field, start, value in ("qpos", 0, pos), ("qpos", 3, quat), ("qvel", 0, lin_vel):
            if value is not None:
                self._write(field, start, mask, value)
        if ang_vel is not None:  # MuJoCo keeps it in the object's frame
            self._write("qvel", 3, mask, unrotate(self.rotation, ang_vel.expand(len(mask), 3)))

    def _write(self, field: str, start: int, mask: Tensor, value: Tensor) -> None:
        first = self._starts[field] + start
        self._scene.write(field, slice(first, first + value.shape[-1]), mask, value)

    def _read(self, field: str, start: int, stop: int) -> Tensor:
        if self.is_free:
            first = self._starts[field]
            return self._scene.read(field)[:, first + start : first + stop]
        fixed = self.default_pose if field == "qpos" else torch.zeros_like(self.default_pose)
        return fixed[start:stop].expand(self._scene.owner.num_envs, -1)


class Shape(SceneObject):
    """A solid. `size` is as in MJCF: half-widths, a radius, or a radius and a half-length."""

    def __init__(
        self,
        robot: Robot,
        name: str,
        *,
        kind: Literal["box", "sphere", "cylinder", "capsule"] = "box",
        size: float | tuple[float, ...] = 0.025,
        pos: tuple[float, float, float] = (0.0, 0.0, 0.0),
        mass: float = 0.1,
        friction: float = 0.5,
        free: bool = True,
    ) -> None:
        sizes = list(size) if isinstance(size, tuple) else [size] * _SIZES[kind]
        if len(sizes) != _SIZES[kind] or not all(0 < x < math.inf for x in sizes):
            raise InputError(f"size: a {kind} needs {_SIZES[kind]} above 0, not {size}")
        if not 0 < mass < math.inf:
            raise InputError(f"mass: must be above 0 and finite, not {mass}")
        super().__init__(robot, name, pos, free)
        shape = getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}")
        self.add_geom(friction, type=shape, size=[*sizes, 0, 0][:3], mass=mass)
        # Stated, since the robot's file may have turned inertias from geoms off.
        alone = mujoco.MjSpec()
        alone.worldbody.add_body().add_geom(type=shape, size=[*sizes, 0, 0][:3], mass=mass)
        self.body.explicitinertial, self.body.mass, self.body.ipos = True, mass, [0, 0, 0]
        self.body.inertia = alone.compile().body_inertia[1]


class Floor(SceneObject):
    """A level plane at `height`."""

    def __init__(
        self, robot: Robot, name: str, *, height: float = 0.0, friction: float = 0.5
    ) -> None:
        super().__init__(robot, name, (0.0, 0.0, height), free=False)
        self.add_geom(friction, type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
