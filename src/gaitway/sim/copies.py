"""A robot's file with all that it refers to, in a form that can be put in any folder."""

import os
from pathlib import Path

import mujoco
from lxml import etree

from gaitway.sim.mjcf import read_mjcf
from gaitway.sim.urdf import read_urdf
from gaitway.sim.urdf.document import Element
from gaitway.sim.urdf.paths import MeshFinder

Copies = dict[Path, tuple[Path, bytes]]
"""For each file, its relative path in the copy, and its content there. The robot's own is first."""


def portable(file: Path) -> Copies:
    """Only the paths in it differ, so it gives the same model bit for bit."""
    robot = read_urdf(file)
    return _of_mjcf(file) if robot is None else _of_urdf(file, robot)


def _of_urdf(file: Path, robot: Element) -> Copies:
    """Visual meshes are left out: they may be a hundred times the size, and are only drawn."""
    finder = MeshFinder(file, next(iter(robot.xpath("mujoco/compiler/@meshdir")), None))
    meshes: Copies = {}
    for mesh in robot.xpath("link/collision/geometry/mesh"):
        if found := finder.find(mesh.get("filename", "").strip()):
            if found not in meshes:
                meshes[found] = Path("meshes", str(len(meshes)), found.name), found.read_bytes()
            mesh.set("filename", meshes[found][0].as_posix())
    if robot.xpath("link/visual/geometry/mesh"):  # the other visuals alone would show a part of it
        for visual in robot.xpath("link/visual"):
            visual.getparent().remove(visual)
    for compiler in robot.xpath("mujoco/compiler"):
        compiler.attrib.pop("meshdir", None)
    return {file: (Path(file.name), etree.tostring(robot, encoding="utf-8"))} | meshes


def _of_mjcf(file: Path) -> Copies:
    """The files keep their places among each other, and paths take the shortest relative way."""
    spec = read_mjcf(file)
    folders = {"mesh": spec.meshdir, "hfield": spec.meshdir, "skin": spec.meshdir}
    folders |= {"texture": spec.texturedir, "flexcomp": spec.meshdir}
    named = [file, *sorted(mujoco.mju_getXMLDependencies(str(file)))]
    if spec.strippath:  # which MuJoCo's list does not heed
        for kind, assets in ("mesh", [*spec.meshes, *spec.hfields]), ("texture", spec.textures):
            named += [file.parent / folders[kind] / Path(x.file).name for x in assets]
    files = [path for path in dict.fromkeys(map(_normal, named)) if path.is_file()]
    root = os.path.commonpath([path.parent for path in files])
    copies: Copies = {}
    for path in files:
        content = path.read_bytes()
        if path == files[0] or path.suffix.lower() == ".xml":
            content = _with_relative_paths(content, file.parent, folders)
        copies[path] = path.relative_to(root), content
    return copies


def _with_relative_paths(content: bytes, home: Path, folders: dict[str, str]) -> bytes:
    root, is_changed = etree.fromstring(content, etree.XMLParser(recover=True)), False
    for element in root.iter(etree.Element):
        for name, value in element.items():
            is_path = name.startswith("file") or name in ("meshdir", "texturedir", "assetdir")
            if is_path and (Path(value).is_absolute() or ".." in Path(value).parts):
                start = home / folders.get(element.tag, "")
                element.set(name, Path(os.path.relpath(start / value, start)).as_posix())
                is_changed |= element.get(name) != value
    return etree.tostring(root, encoding="utf-8") if is_changed else content


def _normal(path: str | Path) -> Path:
    """Links are kept, as MuJoCo keeps them."""
    return Path(os.path.normpath(Path(path).absolute()))
