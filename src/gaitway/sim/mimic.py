"""Joints that follow another: a URDF's mimic joints, and an MJCF file's joint equalities."""

from dataclasses import dataclass
from typing import TypeVar

import mujoco
import numpy as np
from numpy.polynomial import Polynomial
from torch import Tensor

from gaitway.sim.drives import joint_actuators

_Value = TypeVar("_Value", float, Tensor)


@dataclass(frozen=True)
class Mimic:
    driver: str | None
    """None for a joint that is held still."""
    coefficients: tuple[float, ...]
    """Of the follower's position as a polynomial in the driver's, from the constant up."""

    def pos(self, driver: _Value) -> _Value:
        return sum((c * driver**n for n, c in enumerate(self.coefficients)), 0 * driver)

    def slope(self, driver: _Value) -> _Value:
        powers = list(enumerate(self.coefficients))[1:]
        return sum((n * c * driver ** (n - 1) for n, c in powers), 0 * driver)


def find_mimics(model: mujoco.MjModel) -> dict[str, Mimic]:
    """By follower, each after its driver if that follows too.

    An equality's first joint follows its second, unless only the first has an actuator, or it
    follows another already. A linear one is then read the other way round.
    """
    driven, found = joint_actuators(model), dict[str, Mimic]()
    is_coupling = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value) & model.eq_active0.astype(bool)
    for equality in np.flatnonzero(is_coupling):
        first, second = int(model.eq_obj1id[equality]), int(model.eq_obj2id[equality])
        follower, driver = model.joint(first), model.joint(second) if second >= 0 else None
        moved = Polynomial([-driver.qpos0[0], 1] if driver else [0])
        law = (Polynomial(model.eq_data[equality, :5])(moved) + follower.qpos0[0]).trim().coef
        is_reversed = follower.name in found or (first in driven and second not in driven)
        if driver and is_reversed and len(law) == 2:
            follower, driver, law = driver, follower, np.array([-law[0], 1]) / law[1]
        name = above = driver.name if driver else None
        while above in found:
            above = found[above].driver
        if follower.name not in found and above != follower.name:  # or it would close a loop
            found[follower.name] = Mimic(name, tuple(law.tolist()))

    def depth(joint: str | None) -> int:
        return 1 + depth(found[joint].driver) if joint in found else 0

    return {joint: found[joint] for joint in sorted(found, key=depth)}


def follow(model: mujoco.MjModel, mimics: dict[str, Mimic], qpos: np.ndarray) -> None:
    """Put the followers in `qpos` where their drivers have them."""
    for joint, mimic in mimics.items():
        driver = float(qpos[model.joint(mimic.driver).qposadr[0]]) if mimic.driver else 0.0
        qpos[model.joint(joint).qposadr[0]] = mimic.pos(driver)
