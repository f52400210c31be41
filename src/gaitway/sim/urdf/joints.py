"""A URDF's joints, with their limits and the couplings of those that mimic another."""

import math

import mujoco
import numpy as np

from gaitway.config import suggest
from gaitway.sim.urdf.document import Element, number, numbers, refusal, text
from gaitway.sim.urdf.tree import Link

_HINGE, _SLIDE = mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE
_SCALAR = {"revolute": _HINGE, "continuous": _HINGE, "prismatic": _SLIDE}
_FAR = 1e6  # stands for the open end of a range
_PLAY = 1e-6  # what a joint with equal limits is left, since MuJoCo needs a range


def add_joints(spec: mujoco.MjSpec, links: list[Link]) -> list[str]:
    """Returns notes on the limits that could not be taken as written."""
    joined = {text(link.joint, "name"): link for link in links if link.joint is not None}
    unlimited = []
    for name, link in joined.items():
        body = spec.body(link.name)
        if link.kind == "floating":
            body.add_freejoint(name=name)
        elif link.kind == "planar":
            _add_planar(body, name, _axis(link.joint))
        elif link.kind in _SCALAR:
            joint = body.add_joint(name=name, type=_SCALAR[link.kind], axis=_axis(link.joint))
            _set_forces(joint, link.joint)
            if link.kind != "continuous" and not _set_range(joint, link.joint):
                unlimited.append(name)
    notes = [f"No range is given for {', '.join(unlimited)}, so there is no limit."]
    return notes * bool(unlimited) + _couple(spec, joined)


def _axis(element: Element) -> np.ndarray:
    axis = numbers(element.find("axis"), "xyz", 3, "1 0 0")
    if not axis.any():
        raise refusal(element, "its <axis> has no direction")
    return axis / np.linalg.norm(axis)


def _add_planar(body: mujoco.MjsBody, name: str, normal: np.ndarray) -> None:
    quat, axes = np.zeros(4), np.zeros(9)
    mujoco.mju_quatZ2Vec(quat, normal)
    mujoco.mju_quat2Mat(axes, quat)
    for column, (end, kind) in enumerate([("x", _SLIDE), ("y", _SLIDE), ("turn", _HINGE)]):
        body.add_joint(name=f"{name}_{end}", type=kind, axis=axes[column::3].copy())


def _set_forces(joint: mujoco.MjsJoint, element: Element) -> None:
    dynamics = element.find("dynamics")
    damping, friction = number(dynamics, "damping", "0"), number(dynamics, "friction", "0")
    if min(damping, friction) < 0:
        raise refusal(dynamics, "damping and friction cannot be negative")
    joint.damping[0], joint.frictionloss = damping, friction
    if (
        0 < (effort := _limit(element, "effort")) < math.inf
    ):  # exporters write 0 or -1 if they were not told
        joint.actfrcrange = [-effort, effort]


def _limit(element: Element, attribute: str) -> float:
    """0 if it is not given."""
    limit = element.find("limit")
    text = "" if limit is None else limit.get(attribute, "")
    is_infinite = text.lower().removeprefix("-").removeprefix("+") in ("inf", "infinity")
    return float(text) if is_infinite else number(limit, attribute, "0")


def _set_range(joint: mujoco.MjsJoint, element: Element) -> bool:
    lower, upper = _limit(element, "lower"), _limit(element, "upper")
    if lower > upper:
        limit = element.find("limit")
        raise refusal(limit, f"the lower limit {lower:g} is above the upper, {upper:g}")
    if lower == upper == 0 or (math.isinf(lower) and math.isinf(upper)):
        return False
    joint.range = [max(lower, -_FAR), min(max(upper, lower + _PLAY), _FAR)]
    return True


def _mimic(element: Element) -> Element | None:
    return element.find("mimic")


def _couple(spec: mujoco.MjSpec, joined: dict[str, Link]) -> list[str]:
    """One equality for each mimic joint, to the joint that drives it in the end."""
    widened = []
    for name, link in joined.items():
        if link.kind not in _SCALAR:
            continue
        path, offset, slope = [name], 0.0, 1.0
        while link.kind in _SCALAR and (mimic := _mimic(link.joint)) is not None:
            driver = text(mimic, "joint")
            if driver not in joined:
                hint = suggest(driver, joined, "joints")
                raise refusal(mimic, f'there is no joint "{driver}" to mimic. {hint}')
            if driver in path:
                raise refusal(mimic, f"joints mimic each other: {' -> '.join([*path, driver])}")
            offset += slope * number(mimic, "offset", "0")
            slope *= number(mimic, "multiplier", "1")
            link = joined[driver]
            path.append(driver)
        if len(path) == 1:
            continue
        if link.kind not in ("fixed", *_SCALAR):
            raise refusal(joined[name].joint, f"a {link.kind} joint cannot be mimicked")
        # A linkage is stiffer than MuJoCo's default, which suits contacts.
        equality = spec.add_equality(name=name, type=mujoco.mjtEq.mjEQ_JOINT, name1=name)
        equality.data[:5], equality.solref[0], equality.solimp[:2] = 0, 0.005, [0.99, 0.999]
        equality.data[0] = offset
        if link.kind != "fixed":
            equality.name2, equality.data[1] = path[-1], slope
            own, driven = spec.joint(name).range, spec.joint(path[-1]).range
            low, high = np.sort(offset + slope * driven)
            if own.any() and driven.any() and (low < own[0] - 1e-3 or high > own[1] + 1e-3):
                own[:] = min(low, own[0]), max(high, own[1])
                widened.append(name)
    notes = [f"The range of {', '.join(widened)} was widened to follow the joint that it mimics."]
    return notes * bool(widened)
