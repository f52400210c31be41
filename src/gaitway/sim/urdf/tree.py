"""A URDF's links, checked to be one tree, and hung as MuJoCo needs them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gaitway.config import suggest
from gaitway.sim.urdf.document import Element, child, number, refusal, text
from gaitway.sim.urdf.poses import origin

_KINDS = ("fixed", "revolute", "continuous", "prismatic", "planar", "floating")
_MOST_DEPTH = 256
_TOKEN_MASS = 1e-3  # in kg: what authors give a link that is only a frame


@dataclass(eq=False)
class Link:
    name: str
    element: Element | None = None
    joint: Element | None = None
    """What it hangs on its parent by."""
    kind: str = "fixed"
    pose: np.ndarray = field(default_factory=lambda: np.eye(4))
    """In its parent's frame."""
    children: list["Link"] = field(default_factory=list)

    def parts(self, path: str) -> list[Element]:
        return [] if self.element is None else self.element.findall(path)

    def walk(self) -> Iterator["Link"]:
        """It and all below it, parents first."""
        yield self
        for link in self.children:
            yield from link.walk()

    def rigid(self) -> Iterator["Link"]:
        """It and all that is fixed to it from below."""
        yield self
        for link in self.children:
            if link.kind == "fixed":
                yield from link.rigid()


def read_tree(robot: Element) -> Link:
    """The world, with every link below it. A root link called "world" is the world itself."""
    links = {name: Link(name, element) for name, element in _by_name(robot, "link").items()}
    if not links:
        raise refusal(robot, "there is no <link>")
    parents: dict[str, str] = {}
    for joint in _by_name(robot, "joint").values():
        above, below = (text(child(joint, end), "link") for end in ("parent", "child"))
        if above == "world":  # which files for Gazebo often leave undeclared
            links.setdefault(above, Link(above))
        for name in above, below:
            if name not in links:
                raise refusal(joint, f'there is no link "{name}". {suggest(name, links, "links")}')
        link = links[below]
        if link.joint is not None:
            raise refusal(
                joint, f"{below} already hangs on {link.joint.get('name')}, and a URDF has no loops"
            )
        link.joint, link.kind, link.pose = joint, text(joint, "type"), origin(joint)
        if link.kind not in _KINDS:
            hint = suggest(link.kind, _KINDS, "types")
            raise refusal(joint, f'there is no type "{link.kind}". {hint}')
        parents[below] = above
        links[above].children.append(link)
    root = _root(robot, links, parents)
    world = root if root.name == "world" else Link("world", children=[root])
    _free_floating(world, world, np.eye(4))
    world.children = [_past_frames(top) for top in world.children]
    return world


def _by_name(robot: Element, tag: str) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for element in robot.findall(tag):
        first = found.setdefault(text(element, "name"), element)
        if first is not element:
            raise refusal(element, f"line {first.sourceline} has a {tag} of this name too")
    return found


def _root(robot: Element, links: dict[str, Link], parents: dict[str, str]) -> Link:
    for name, link in links.items():
        path = [name]
        while path[-1] in parents and parents[path[-1]] not in path:
            path.append(parents[path[-1]])
            if len(path) > _MOST_DEPTH:
                raise refusal(link.joint, f"the chain to {name} has over {_MOST_DEPTH} links")
        if (last := path[-1]) in parents:
            cycle = " -> ".join([parents[last], *path[path.index(parents[last]) :][::-1]])
            raise refusal(links[last].joint, f"the links form a cycle: {cycle}")
    if "world" in parents:
        raise refusal(links["world"].joint, 'only the root link can be called "world"')
    root, *others = (name for name in links if name not in parents)
    if others:
        named = ", ".join([root, *others])
        raise refusal(robot, f"there must be one root link, and no joint leads to any of {named}")
    return links[root]


def _free_floating(world: Link, link: Link, pose: np.ndarray | None) -> None:
    """Only a child of the world can float. `pose` is the link's there, or None if it moves."""
    for below in list(link.children):
        if below.kind == "floating":
            if pose is None:
                raise refusal(below.joint, f"a floating joint cannot hang on {link.name}: it moves")
            below.pose = pose @ below.pose
            link.children.remove(below)
            world.children.append(below)
        is_still = pose is not None and below.kind == "fixed"
        _free_floating(world, below, pose @ below.pose if is_still else None)


def _past_frames(top: Link) -> Link:
    """The base, with frames above it such as `base_footprint` hung on it where they were.

    A frame that is turned against the base stays on top: it is there to say where forward is.
    """
    if top.kind not in ("fixed", "floating") or len(top.children) != 1 or top.parts("collision"):
        return top
    (base,) = top.children
    mass = sum(number(element, "value") for element in top.parts("inertial/mass"))
    if mass > _TOKEN_MASS or base.kind != "fixed" or not np.allclose(base.pose[:3, :3], np.eye(3)):
        return top
    top.children, base.pose, top.pose = [], top.pose @ base.pose, np.linalg.inv(base.pose)
    base.joint, base.kind, top.joint, top.kind = top.joint, top.kind, base.joint, base.kind
    new = _past_frames(base)
    base.children.append(top)
    return new
