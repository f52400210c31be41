"""A stage, in the browser's 3D view."""

import math

import numpy as np
import trimesh
import viser

from gaitway.play.shapes import GEOM, Shape
from gaitway.play.stage import ELEVATION, FIELD_OF_VIEW, Stage

_FLOOR, _LINES = (184, 196, 216), (160, 171, 190)  # dark enough to set off a white robot
_ROUND = GEOM.mjGEOM_SPHERE, GEOM.mjGEOM_ELLIPSOID, GEOM.mjGEOM_CAPSULE


class Scenery:
    """The world moves under the camera, which so follows the robot and is still free to orbit."""

    def __init__(self, server: viser.ViserServer, stage: Stage) -> None:
        self._server, self._stage, scene = server, stage, server.scene
        self._world = scene.add_frame("/world", show_axes=False)
        self._pieces = {}
        for index, shapes in enumerate(stage.pieces):
            if shapes:
                self._pieces[index] = scene.add_frame(f"/world/{index}", show_axes=False)
            for place, shape in enumerate(shapes):
                scene.add_mesh_simple(
                    f"/world/{index}/{place}",
                    *triangles_of(shape),
                    color=_bytes(shape.colour),
                    opacity=shape.colour[3] if shape.colour[3] < 1 else None,
                    flat_shading=shape.kind not in _ROUND,
                    wxyz=shape.quat,
                    position=shape.pos,
                )
        self._floor = _add_floor(scene, stage)
        scene.configure_environment_map(None)  # which is slow to load, and pales the colours
        scene.add_light_ambient("/daylight", intensity=1.2)
        scene.configure_fog(2 * stage.distance, 8 * stage.distance)
        around, up = math.radians(stage.azimuth), math.radians(ELEVATION)
        back = [-math.cos(around) * math.cos(up), -math.sin(around) * math.cos(up), math.sin(up)]
        camera = server.initial_camera
        camera.position, camera.look_at = 1.5 * stage.distance * np.array(back), (0, 0, 0)
        camera.fov, camera.near = math.radians(FIELD_OF_VIEW), stage.distance / 50
        self.update()

    def update(self) -> None:
        stage, poses = self._stage, self._stage.poses()
        with self._server.atomic():
            self._world.position = -stage.target
            x, y, _ = np.round(stage.target / stage.cell) * stage.cell  # so the floor never ends
            self._floor.position = x, y, stage.floor
            for index, piece in self._pieces.items():
                piece.position, piece.wxyz = poses[index, :3], poses[index, 3:]


def _add_floor(scene: viser.SceneApi, stage: Stage) -> viser.FrameHandle:
    """The grid's own plane lets what is buried show through."""
    floor = scene.add_frame("/world/floor", show_axes=False)
    side = 2 * stage.cell * math.ceil(12 * stage.distance / stage.cell)
    corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * side / 2
    scene.add_mesh_simple(
        "/world/floor/plane",
        corners,
        np.array([[0, 1, 2], [0, 2, 3]]),
        color=_FLOOR,
        cast_shadow=False,
        position=(0, 0, -stage.size / 500),
    )
    scene.add_grid(
        "/world/floor/grid",
        side,
        side,
        cell_size=stage.cell,
        section_size=stage.cell,
        cell_color=_LINES,
        section_color=_LINES,
        fade_distance=6 * stage.distance,
        shadow_opacity=0,
    )
    return floor


def triangles_of(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and faces, in the shape's own frame."""
    if shape.triangles:
        return shape.triangles
    radius, half, _ = shape.size
    if shape.kind == GEOM.mjGEOM_BOX:
        mesh = trimesh.creation.box(2 * shape.size)
    elif shape.kind == GEOM.mjGEOM_CYLINDER:
        mesh = trimesh.creation.cylinder(radius, 2 * half, sections=48)
    elif shape.kind == GEOM.mjGEOM_CAPSULE:
        mesh = trimesh.creation.capsule(2 * half, radius, count=[16, 24])
    else:
        mesh = trimesh.creation.icosphere(2)
        mesh.vertices *= radius if shape.kind == GEOM.mjGEOM_SPHERE else shape.size
    return np.asarray(mesh.vertices), np.asarray(mesh.faces)


def _bytes(colour: tuple[float, ...]) -> tuple[int, int, int]:
    red, green, blue = (round(255 * share) for share in colour[:3])
    return red, green, blue
