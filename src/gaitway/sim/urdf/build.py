"""From a URDF to a MuJoCo model in which every link is a body."""

from pathlib import Path

import mujoco
from lxml import etree

from gaitway.errors import InputError
from gaitway.sim.urdf.document import Element, refusal
from gaitway.sim.urdf.inertia import set_inertias
from gaitway.sim.urdf.joints import add_joints
from gaitway.sim.urdf.paths import MeshFinder
from gaitway.sim.urdf.poses import placed
from gaitway.sim.urdf.shapes import Shapes
from gaitway.sim.urdf.tree import read_tree


def build_spec(robot: Element, file: Path, visuals: bool) -> tuple[mujoco.MjSpec, list[str]]:
    """The model, and notes on all that was repaired, guessed or left out."""
    try:
        world = read_tree(robot)
        links = list(world.walk())
        spec, notes = _empty_spec(robot)
        for link in links:
            for below in link.children:
                spec.body(link.name).add_body(name=below.name, **placed(below.pose))
        notes += set_inertias(spec, world) + add_joints(spec, links)
        meshdir = next(iter(robot.xpath("mujoco/compiler/@meshdir")), None)
        finder = MeshFinder(file, meshdir)
        shapes = Shapes(spec, links, finder, notes)
        shapes.add_collisions()
        if visuals:
            shapes.add_visuals(robot)
        else:
            shapes.skip_visuals()
    except InputError as error:
        raise InputError(f"{file}, {error}") from None
    for package, folder in finder.guessed.items():
        notes.append(f"Meshes of the package {package} were taken from {folder}, which has them.")
    return spec, notes


def _empty_spec(robot: Element) -> tuple[mujoco.MjSpec, list[str]]:
    """With the physics options of the file's `<mujoco>` element."""
    model = etree.Element("mujoco", model=robot.get("name") or "robot")
    etree.SubElement(model, "compiler", angle="radian")
    options = robot.xpath("mujoco/option | mujoco/size")
    settings = "".join(etree.tostring(option, encoding="unicode") for option in options)
    model.extend(etree.fromstring(f"<mujoco>{settings}</mujoco>"))
    etree.cleanup_namespaces(model)
    try:
        spec = mujoco.MjSpec.from_string(etree.tostring(model, encoding="unicode"))
    except ValueError as error:
        raise refusal(options[0], str(error).splitlines()[0]) from None
    others = {part.tag for part in robot.xpath("mujoco/*")} - {"option", "size", "compiler"}
    return spec, [f"<{tag}> in <mujoco> was not read." for tag in sorted(others)]
