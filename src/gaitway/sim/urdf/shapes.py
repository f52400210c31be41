"""A URDF's collision and visual shapes, as geoms."""

from functools import cache
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from gaitway.errors import InputError
from gaitway.sim.urdf.document import Element, child, numbers, place, refusal, text
from gaitway.sim.urdf.meshes import read_mesh, solid_points
from gaitway.sim.urdf.paths import MeshFinder
from gaitway.sim.urdf.poses import origin, placed
from gaitway.sim.urdf.tree import Link

_GEOM = mujoco.mjtGeom
# Each primitive's attributes, with what turns them into MuJoCo's sizes.
_PRIMITIVES = {
    "box": (_GEOM.mjGEOM_BOX, {"size": [0.5] * 3}),
    "sphere": (_GEOM.mjGEOM_SPHERE, {"radius": [1.0]}),
    "cylinder": (_GEOM.mjGEOM_CYLINDER, {"radius": [1.0], "length": [0.5]}),
    "capsule": (_GEOM.mjGEOM_CAPSULE, {"radius": [1.0], "length": [0.5]}),
}
_SEEN, _HIDDEN = 2, 3  # geom groups, of which MuJoCo draws the first three


class Shapes:
    """Adds geoms to the bodies of `spec`. They have no mass: only `<inertial>` gives any."""

    def __init__(
        self, spec: mujoco.MjSpec, links: list[Link], finder: MeshFinder, notes: list[str]
    ) -> None:
        self._spec, self._links, self._finder, self._notes = spec, links, finder, notes
        self._read, self._find = cache(read_mesh), cache(finder.find)
        self._meshes: dict[tuple[Any, ...], str] = {}
        self._taken = {link.name for link in links}

    def add_collisions(self) -> None:
        """A link's only shape has the link's name. Several are numbered from 0."""
        if missing := self._missing("collision"):
            (address, mesh), *others = missing.items()
            more = f" ({len(others)} more are missing too)" if others else ""
            remedy = self._finder.remedy(address)
            raise refusal(mesh, f"the collision mesh {address} was not found{more}. {remedy}")
        empty = []
        for link in self._links:
            parts = link.parts("collision")
            for index, part in enumerate(parts):
                name = link.name if len(parts) == 1 else self._unique(f"{link.name}_{index}")
                if self._add(link, part, name) is None:
                    empty.append(link.name)
        if empty:
            self._notes.append(f"Collision shapes of no size were left out of {listed(empty)}.")

    def add_visuals(self, robot: Element) -> None:
        """A link that gets any is drawn by them alone."""
        colours = {m.get("name"): m.find("color") for m in robot.xpath(".//material[color]")[::-1]}
        for link in self._links:
            solid = list(self._spec.body(link.name).geoms)
            for index, part in enumerate(link.parts("visual")):
                try:
                    geom = self._add(link, part, self._unique(f"{link.name}_visual{index}"))
                    if geom is None:
                        continue
                    geom.contype, geom.conaffinity, geom.group = 0, 0, _SEEN
                    for other in solid:
                        other.group = _HIDDEN
                    for material in part.findall("material"):
                        colour = next(material.iter("color"), colours.get(material.get("name")))
                        geom.rgba = numbers(colour, "rgba", 4, "0.5 0.5 0.5 1")
                except InputError as error:
                    self._notes.append(f"A visual shape was left out: {error}.")

    def skip_visuals(self) -> None:
        if count := sum(len(link.parts("visual")) for link in self._links):
            self._notes.append(
                f"The visual shapes ({count}) were not loaded, as physics does not use them."
            )
        if missing := self._missing("visual"):
            self._notes.append(f"Visual meshes were not found: {listed(list(missing), 3)}.")

    def _missing(self, role: str) -> dict[str, Element]:
        meshes = [mesh for link in self._links for mesh in link.parts(f"{role}/geometry/mesh")]
        addresses = {mesh.get("filename", "").strip(): mesh for mesh in meshes}
        return {name: mesh for name, mesh in addresses.items() if name and not self._find(name)}

    def _unique(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _add(self, link: Link, part: Element, name: str) -> mujoco.MjsGeom | None:
        """None for a shape of no size."""
        shape = next(child(part, "geometry").iterchildren("mesh", *_PRIMITIVES), None)
        if shape is None:
            raise refusal(part, f"<geometry> must hold one of mesh, {', '.join(_PRIMITIVES)}")
        if shape.tag == "mesh":
            scale = numbers(shape, "scale", 3, "1 1 1")
            if not scale.all():
                return None
            mesh = self._mesh(shape, scale, is_solid=part.tag == "collision")
            form = {"type": _GEOM.mjGEOM_MESH, "meshname": mesh}
        else:
            kind, factors = _PRIMITIVES[shape.tag]
            size = np.concatenate(
                [numbers(shape, key, len(by)) * by for key, by in factors.items()]
            )
            if size.min() < 0:
                raise refusal(shape, f"<{shape.tag}> has a negative size")
            if not size.all():
                return None
            form = {"type": kind, "size": np.pad(size, (0, 3 - len(size)))}
        body = self._spec.body(link.name)
        return body.add_geom(name=name, density=0, **form, **placed(origin(part)))

    def _mesh(self, shape: Element, scale: np.ndarray, is_solid: bool) -> str:
        address = text(shape, "filename")
        file: Path | None = self._find(address)
        if file is None:
            raise refusal(shape, f"{address} was not found")
        key = file, is_solid, *scale
        if key not in self._meshes:
            try:
                vertices, faces = self._read(file)
            except InputError as error:
                raise InputError(f"{place(shape)}: {error}") from None
            mesh = self._spec.add_mesh(name=f"{file.stem}_{len(self._meshes)}")
            if is_solid:
                mesh.uservert = solid_points(vertices * scale).ravel()
            else:
                # MuJoCo wants four vertices, which a lone triangle lacks.
                mesh.uservert = (np.r_[vertices, vertices[:1]] * scale).ravel()
                mesh.userface = faces[:, :: 1 if scale.prod() > 0 else -1].ravel()
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
            self._meshes[key] = mesh.name
        return self._meshes[key]


def listed(names: list[str], most: int | None = None) -> str:
    names = list(dict.fromkeys(names))
    shown = names[:most]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if shown != names else "")
