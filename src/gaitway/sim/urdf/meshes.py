"""Reading mesh files."""

import io
from pathlib import Path

import numpy as np
from lxml import etree

from gaitway.errors import InputError

_THINNEST = 1e-4  # in m
_NOT_GEOMETRY = (
    *(
        f"library_{kind}s"
        for kind in ("animation", "camera", "effect", "image", "light", "material")
    ),
    *("bind_material", "instance_camera", "instance_light"),
)


def read_mesh(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and triangles of all its parts, in metres if the format has a unit.

    Collada's up axis is ignored, as it is in ROS.
    """
    import trimesh  # slow to import, and most robots never need it

    try:
        if file.suffix.lower() == ".dae":
            scene = trimesh.load_scene(_bare_collada(file), "dae", ignore_broken=False)
        else:
            scene = trimesh.load_scene(file, process=False, skip_materials=True)
        vertices, faces, count = [], [], 0
        for node in scene.graph.nodes_geometry:
            pose, name = scene.graph[node]
            part = scene.geometry[name]
            if isinstance(part, trimesh.Trimesh) and len(part.faces):
                unit = trimesh.units.unit_conversion(part.units, "meters") if part.units else 1
                vertices.append(trimesh.transform_points(part.vertices, pose) * unit)
                faces.append(part.faces[:, :: 1 if np.linalg.det(pose) > 0 else -1] + count)
                count += len(part.vertices)
    except Exception as error:  # each format's reader has errors of its own
        raise _unreadable(file, " ".join(str(error).split())) from None
    if not count or not all(np.isfinite(part).all() for part in vertices):
        raise _unreadable(file, "it has no triangles, or numbers that are not finite")
    return np.concatenate(vertices), np.concatenate(faces)


def _bare_collada(file: Path) -> io.BytesIO:
    """The geometry alone. Materials are often broken, and the reader would drop their parts."""
    root = etree.fromstring(file.read_bytes(), etree.XMLParser(huge_tree=True))
    etree.strip_elements(root, *(f"{{*}}{tag}" for tag in _NOT_GEOMETRY))
    return io.BytesIO(etree.tostring(root))


def _unreadable(file: Path, cause: str) -> InputError:
    return InputError(f"{file} cannot be read ({cause}). Export it again as STL, OBJ or Collada")


def solid_points(vertices: np.ndarray) -> np.ndarray:
    """Points with the same convex hull, which is all that collides. A flat one is thickened."""
    points = vertices[np.lexsort(vertices.T)]
    points = points[np.r_[True, np.diff(points, axis=0).any(1)]]
    centred = points - points.mean(0)
    for axis in np.linalg.eigh(centred.T @ centred)[1].T:
        if np.ptp(points @ axis) < _THINNEST / 10:
            points = np.r_[points - axis * _THINNEST / 2, points + axis * _THINNEST / 2]
    return points
