"""The shapes in a compiled MuJoCo model, in a form that any renderer can take."""

from dataclasses import dataclass, field

import mujoco
import numpy as np

Colour = tuple[float, float, float, float]

GEOM = mujoco.mjtGeom
_PLAIN = (0.5, 0.5, 0.5, 1.0)  # what MuJoCo gives a geom with no colour
_DRAWN_GROUPS = 3


@dataclass(frozen=True)
class Shape:
    """A primitive with MuJoCo's `size`, or triangles. Its pose is in its body's frame."""

    kind: mujoco.mjtGeom
    size: np.ndarray
    colour: Colour
    pos: np.ndarray = field(default_factory=lambda: np.zeros(3))
    quat: np.ndarray = field(default_factory=lambda: np.array([1.0, 0, 0, 0]))
    triangles: tuple[np.ndarray, np.ndarray] | None = None
    """Vertices and faces."""


def visible_geoms(model: mujoco.MjModel) -> np.ndarray:
    """Those that MuJoCo's own viewer shows or, if it shows no body, all. Planes are left out."""
    is_solid = model.geom_type != GEOM.mjGEOM_PLANE.value
    is_shown = is_solid & (model.geom_group < _DRAWN_GROUPS) & (model.geom_rgba[:, 3] > 0)
    return np.flatnonzero(is_shown if model.geom_bodyid[is_shown].any() else is_solid)


def shape_of(model: mujoco.MjModel, geom: int, plain: Colour) -> Shape:
    """It has the colour `plain` if the model gives it none."""
    kind, data, triangles = GEOM(model.geom_type[geom]), model.geom_dataid[geom], None
    if kind == GEOM.mjGEOM_HFIELD:
        kind, triangles = GEOM.mjGEOM_MESH, _field_triangles(model, data)
    elif kind in (GEOM.mjGEOM_MESH, GEOM.mjGEOM_SDF):
        vertices = model.mesh_vert[model.mesh_vertadr[data] :][: model.mesh_vertnum[data]]
        faces = model.mesh_face[model.mesh_faceadr[data] :][: model.mesh_facenum[data]]
        kind, triangles = GEOM.mjGEOM_MESH, (vertices, faces)
    colour = _colour_of(model, geom) or plain
    pos, quat = model.geom_pos[geom], model.geom_quat[geom]
    return Shape(kind, model.geom_size[geom], colour, pos, quat, triangles)


def _colour_of(model: mujoco.MjModel, geom: int) -> Colour | None:
    """A texture counts as its mean."""
    rgba, material = model.geom_rgba[geom].copy(), model.geom_matid[geom]
    if material < 0 and tuple(rgba) == _PLAIN:
        return None
    if material >= 0:
        if tuple(rgba) == _PLAIN:
            rgba = model.mat_rgba[material].copy()
        texture = model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB.value]
        if texture >= 0:
            rgba[:3] *= model.tex(texture).data.mean((0, 1))[:3] / 255
    return tuple(rgba.clip(0, 1).tolist())


def _field_triangles(model: mujoco.MjModel, index: int) -> tuple[np.ndarray, np.ndarray]:
    heights, (half_x, half_y, top, _) = model.hfield(index).data, model.hfield_size[index]
    rows, columns = heights.shape
    x, y = np.meshgrid(np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows))
    corners = np.arange(heights.size).reshape(rows, columns)[:-1, :-1].reshape(-1, 1, 1)
    # As MuJoCo does, cut each square along its rising diagonal.
    faces = corners + np.array([[0, 1, columns + 1], [0, columns + 1, columns]])
    return np.stack([x, y, heights * top], -1).reshape(-1, 3), faces.reshape(-1, 3)
