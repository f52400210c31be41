"""The links' masses, with the least repair that makes them physical."""

import mujoco
import numpy as np

from gaitway.sim.urdf.document import child, number
from gaitway.sim.urdf.poses import origin, quat_of
from gaitway.sim.urdf.tree import Link

_LEAST_MASS, _BALL_RADIUS = 1e-3, 0.05  # in kg and m, for a link that moves and has no inertia
_NOTHING = 1e-14  # MuJoCo takes a smaller mass or moment for none
_ROUNDING = 1e-9


def set_inertias(spec: mujoco.MjSpec, world: Link) -> list[str]:
    """Give each link's body its inertia. Returns a note on each kind of repair, with its links."""
    links = list(world.walk())[1:]
    bodies = {link: spec.body(link.name) for link in links}
    repairs = {link: _set_as_given(bodies[link], link) for link in links}
    for link in links:
        group = list(link.rigid())
        if link.kind != "fixed" and not any(_can_move(bodies[part]) for part in group):
            heaviest = max(group, key=lambda part: bodies[part].mass)
            repairs[heaviest] = _make_movable(bodies[heaviest])
    alike: dict[str, list[str]] = {}
    for link, repair in repairs.items():
        if repair:
            alike.setdefault(repair, []).append(link.name)
    return [f"Inertia of {', '.join(names)}: {repair}." for repair, names in alike.items()]


def _set_as_given(body: mujoco.MjsBody, link: Link) -> str:
    body.explicitinertial, body.ipos = True, np.zeros(3)
    if not link.parts("inertial/*"):
        return "no <inertial>, so its shapes have no mass" if link.parts("collision") else ""
    inertial = link.parts("inertial")[0]
    mass, pose = number(child(inertial, "mass"), "value"), origin(inertial)
    given = inertial.find("inertia")
    matrix = [[number(given, f"i{min(a, b)}{max(a, b)}", "0") for a in "xyz"] for b in "xyz"]
    moments, axes = np.linalg.eigh(matrix)
    body.ipos = pose[:3, 3]
    if mass < 0:
        return f"a mass of {mass:g} kg is impossible, so it has none"
    if mass == 0:
        return "it has moments but no mass, so it has neither" if moments.any() else ""
    # The mass's spread along each axis. That none is negative is the triangle inequality.
    spread = moments.sum() / 2 - moments
    is_possible = spread.min() >= -max(_NOTHING, _ROUNDING * np.abs(moments).max())
    spread = spread.clip(1e-3 * _ROUNDING * max(spread.max(), 0))
    body.mass, body.inertia = mass, spread.sum() - spread
    body.iquat = quat_of(pose[:3, :3] @ axes * np.sign(np.linalg.det(axes)))
    if is_possible:
        return ""
    return f"the moments {_shown(moments)} are impossible, and became {_shown(body.inertia)}"


def _can_move(body: mujoco.MjsBody) -> bool:
    least = max(_NOTHING, _ROUNDING * body.inertia.max())
    return bool(body.mass > _NOTHING and body.inertia.min() > least)


def _make_movable(body: mujoco.MjsBody) -> str:
    ball = f"a ball of radius {_BALL_RADIUS} m"
    if body.mass > _NOTHING:
        repair = f"it moves but has a moment of 0, so it has at least those of {ball}"
    else:
        repair = f"it moves but has no mass, so it became {ball} and {_LEAST_MASS} kg"
        body.mass = _LEAST_MASS
    body.inertia = body.inertia + 0.4 * body.mass * _BALL_RADIUS**2
    return repair


def _shown(moments: np.ndarray) -> str:
    moments = np.where(np.abs(moments) < _ROUNDING * np.abs(moments).max(), 0, moments)
    return f"({', '.join(f'{moment:.3g}' for moment in moments[::-1])})"
