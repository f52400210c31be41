"""What is drawn, where it is now, and where to look."""

import math
from collections.abc import Callable
from dataclasses import replace

import mujoco
import numpy as np

from gaitway.play.player import Player
from gaitway.play.shapes import GEOM, Colour, Shape, shape_of, visible_geoms
from gaitway.sim.files import read_robot
from gaitway.sim.mjcf import compile_spec, names_of
from gaitway.sim.scene import POSITIONS
from gaitway.terms import OrientationGoal

FIELD_OF_VIEW, ELEVATION = 32.0, 20.0  # in degrees
_ROBOT, _GROUND = (0.72, 0.74, 0.78, 1.0), (0.58, 0.65, 0.75, 1.0)
_OBJECT, _GOAL = (0.25, 0.5, 0.85, 1.0), (0.1, 0.72, 0.45, 1.0)
_FACES = [
    (0.9, 0.2, 0.2, 1.0),
    (1.0, 0.6, 0.1, 1.0),
    (0.1, 0.7, 0.3, 1.0),
    (0.6, 0.3, 0.8, 1.0),
    (1.0, 1.0, 1.0, 1.0),
    (1.0, 0.9, 0.2, 1.0),
]
_UPRIGHT = np.array([1.0, 0, 0, 0])
_AHEAD = np.linspace(0.15, 1.05, 7)  # seconds, for the dots of a velocity command
_LAG = 0.2  # seconds by which the camera trails the robot


class Stage:
    """Rigid `pieces`: the scene's bodies, then markers for its commands."""

    def __init__(self, player: Player) -> None:
        self._player, self._scene = player, player.env.scene
        self.pieces = self._bodies()
        self._markers: list[Callable[[], np.ndarray]] = []
        self._measure()
        for command in getattr(player.env, "commands", {}).values():
            if isinstance(command, OrientationGoal):
                self._mark_orientation(command)
            elif (command.unit, command.frame, command.value.shape[1:]) == ("m", "world", (3,)):
                self._mark_point(command.value.numpy())
        if player.limits is not None and player.floats:
            self.pieces += [[_ball(self.size / 40)] for _ in _AHEAD]
            self._markers.append(self._path_ahead)

    def poses(self) -> np.ndarray:
        """Each piece's position and quaternion in the world. Shape (pieces, 7)."""
        bodies = np.hstack([self._output("xpos"), self._output("xquat")])
        return np.vstack([bodies, *(marker() for marker in self._markers)])

    def follow(self, seconds: float) -> None:
        """Move `target` on by so much time. It jumps to a robot that has started anew."""
        if self._player.floats:
            share = 1.0 if self._player.seconds <= seconds else 1 - math.exp(-seconds / _LAG)
            self.target += share * (self._base() + self._from_base - self.target)

    def _bodies(self) -> list[list[Shape]]:
        """The robot's come from its file, since the simulated model may have lost its looks."""
        simulated, robot = self._scene.model, self._player.robot
        drawn = compile_spec(read_robot(robot.file, visuals=True).spec, robot.file)
        ids = {name: body for body, name in enumerate(names_of(simulated, "body"))}
        own = set(names_of(drawn, "body")[1:])
        pieces: list[list[Shape]] = [[] for _ in range(simulated.nbody)]
        for geom in visible_geoms(drawn):
            name = drawn.body(drawn.geom_bodyid[geom]).name
            if name in own and name in ids:
                pieces[ids[name]].append(shape_of(drawn, geom, _ROBOT))
        for geom in visible_geoms(simulated):
            body = simulated.body(simulated.geom_bodyid[geom])
            if body.name not in own:
                colour = _OBJECT if body.dofnum[0] else _GROUND
                shape = shape_of(simulated, geom, colour)
                if np.allclose(simulated.geom_rgba[geom], robot.spec.default.geom.rgba):
                    shape = replace(shape, colour=colour)  # and not the robot's default
                pieces[body.id].append(shape)
        return pieces

    def _measure(self) -> None:
        """Frame the robot and what can move, as they start."""
        model, terrain = self._scene.model, self._player.terrain
        places, turns = self._output("xpos"), self._output("xmat").reshape(-1, 3, 3)
        corners = np.vstack(
            [
                places[body] + _corners(shape) @ turns[body].T
                for body, shapes in enumerate(self.pieces)
                if model.body_weldid[body] or not (self._player.floats or terrain)
                for shape in shapes
            ]
            or [places - 0.1, places + 0.1]
        )
        low, high = corners.min(0), corners.max(0)
        self.size = float(np.linalg.norm(high - low))
        self.target = (low + high) / 2
        """What the camera looks at."""
        self._from_base = np.zeros(3)
        if self._player.floats:
            self._from_base[2] = self.target[2] - self._base()[2]
        # A long, flat scene such as a rail need only fit the picture's width.
        span = max(1.5 * (high - low)[2], self.size * (1.25 if self._player.floats else 0.62))
        span *= 1.4 if terrain else 1
        self.distance = 0.5 * span / math.tan(math.radians(FIELD_OF_VIEW / 2)) + self.size / 4
        self.azimuth = 125.0 if (high - low)[0] < 5 * (high - low)[1] else 100.0
        """The direction in which the camera looks, in degrees from the x axis."""
        planes = self._output("geom_xpos")[model.geom_type == GEOM.mjGEOM_PLANE.value, 2]
        self.floor = float(planes.max() if planes.size else min(0, low[2])) - self.size / 1000
        """Its height. It is a little low, or ground that is level with it would flicker."""
        self.cell = 0.5 if self.size > 0.7 or self._player.floats else 0.1
        """The side of the floor's squares."""

    def _mark_point(self, values: np.ndarray) -> None:
        self.pieces.append([_ball(self.size / 30, (*_GOAL[:3], 0.6))])
        self._markers.append(lambda: np.r_[values[0], _UPRIGHT])

    def _mark_orientation(self, goal: OrientationGoal) -> None:
        """A twin of the object floats beside it. Spots on both tell their sides apart."""
        shapes = self.pieces[self._scene.model.body(goal.object.name).id]
        if not shapes:
            return
        reach = np.vstack([_corners(shape) for shape in shapes]).max(0)
        ways = np.kron(np.eye(3), [[1], [-1]])
        for way, colour in zip(ways, _FACES, strict=True):
            size = reach * np.where(way, 0.04, 0.65)
            shapes.append(Shape(GEOM.mjGEOM_BOX, size, colour, way * reach))
        self.pieces.append([replace(shapes[0], colour=_GOAL), *shapes[1:]])
        angle = math.radians(self.azimuth)
        aside = 0.3 * self.size * np.array([math.sin(angle), -math.cos(angle), 0.1])
        place = self.target + 2 * aside
        self.target, self.distance = self.target + 0.6 * aside, 1.15 * self.distance
        self._markers.append(lambda: np.r_[place, goal.value[0].numpy()])

    def _path_ahead(self) -> np.ndarray:
        """Where the commanded velocity would take the base, on the ground."""
        vx, vy, yaw_rate = self._player.velocity
        (x, y, _), turn = self._base(), self._player.robot.base_rotation[0].numpy()
        half = yaw_rate * _AHEAD / 2  # the chord of an arc points halfway through its turn
        heading = np.exp(1j * (math.atan2(turn[1, 0], turn[0, 0]) + half))
        path = complex(x, y) + complex(vx, vy) * _AHEAD * np.sinc(half / math.pi) * heading
        heights = np.full(len(path), self.floor)
        if terrain := self._player.terrain:
            tensor = self._player.env.tensor
            heights = terrain.height(tensor(path.real), tensor(path.imag)).numpy()
        return np.c_[path.real, path.imag, heights, np.tile(_UPRIGHT, (len(path), 1))]

    def _base(self) -> np.ndarray:
        return self._player.robot.base_pos[0].numpy().astype(float)

    def _output(self, field: str) -> np.ndarray:
        return self._scene.output(field, POSITIONS)[0].numpy().astype(float)


def _ball(radius: float, colour: Colour = _GOAL) -> Shape:
    return Shape(GEOM.mjGEOM_SPHERE, np.array([radius, 0, 0]), colour)


def _corners(shape: Shape) -> np.ndarray:
    """Points in the body's frame whose box holds the shape."""
    radius, half, _ = shape.size
    reach = {
        GEOM.mjGEOM_SPHERE: [radius] * 3,
        GEOM.mjGEOM_CAPSULE: [radius, radius, half + radius],
        GEOM.mjGEOM_CYLINDER: [radius, radius, half],
    }.get(shape.kind, shape.size)
    signs = np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1
    turn = np.zeros(9)
    mujoco.mju_quat2Mat(turn, shape.quat)
    points = shape.triangles[0] if shape.triangles else signs * reach
    return shape.pos + points @ turn.reshape(3, 3).T
