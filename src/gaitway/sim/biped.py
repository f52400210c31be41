"""A two-legged robot whose settings follow from its file."""

import itertools

import mujoco
import numpy as np

from gaitway.config import Patterns, match
from gaitway.errors import InputError
from gaitway.sim.anatomy import Leg, collides, joints_above, limb_ends, lowest_point, outline, posed
from gaitway.sim.ground import copy_contact
from gaitway.sim.legged import GRAVITY, Legged
from gaitway.sim.mjcf import names_of
from gaitway.sim.stance import find_upright_stance

# In a `Legged`'s unit of torque. Each is also the effort limit, if the file has none.
_STIFFNESS, _ANKLE_STIFFNESS = 0.6, 0.22
_DAMPING_TIME = 0.13
_HOLD = 12.0  # a joint above the legs gives way by 1/12 rad under all that it carries
_SOLE = 0.01  # of the base's height: what is this near the ground is part of the sole


class Biped(Legged):
    """A `Legged` that walks upright. Its `feet` are two bodies, with all that is fixed to them.

    With `simplify`, each foot stands on the four corners of its sole.
    """

    sides = ("left", "right")
    phases = (1, -1)
    stride_time = 2.6

    def _find_legs(self, feet: Patterns | None) -> list[Leg]:
        model = self.file_model
        data = posed(model, model.qpos0)
        if feet is None:
            ends = sorted(limb_ends(model, data), key=lambda geom: lowest_point(data, geom))
            bodies = [model.body_weldid[model.geom_bodyid[geom]] for geom in ends[:2]]
        else:
            bodies = model.body_weldid[match(feet, names_of(model, "body"), "bodies")].tolist()
        bodies = sorted(set(bodies), key=lambda body: -data.xpos[body, 1])
        chains = [joints_above(model, body) for body in bodies]
        shared = set(chains[0]).intersection(*chains) if chains else set()
        chains = [[joint for joint in chain if joint not in shared] for chain in chains]
        self._geoms = [_solid_geoms(model, body) for body in bodies]
        if len(bodies) != 2 or not all(self._geoms) or min(map(len, chains)) < 3:
            found = ", ".join(model.body(body).name for body in bodies) or "none"
            raise InputError(
                "a biped has 2 feet, each with a geom that collides and three or more joints "
                f"above it. Found: {found}"
            )
        self.feet = tuple(model.body(body).name for body in bodies)
        self.foot_geoms = tuple(model.geom(geom).name for geom in itertools.chain(*self._geoms))
        self.foot_bodies = self.feet
        legs: list[Leg] = []
        for chain, geoms in zip(chains, self._geoms, strict=True):
            foot = min(geoms, key=lambda geom: lowest_point(data, geom))
            sole, body = _sole(data, geoms), model.geom_bodyid[foot]
            centre = (sole.min(0) + sole.max(0)) / 2
            if (
                not legs
                and centre[0] < data.xanchor[chain[-1], 0] - 0.1 * np.ptp(sole[:, 0]) - 1e-3
            ):
                self.notes.append(
                    "The soles reach farther behind the ankles than ahead. If the robot faces -x, "
                    "it will learn to walk backwards: turn it so that its base's x points forward."
                )
            tip = (centre - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
            legs.append(Leg(chain, chain, foot, tip))
        return legs

    def _find_stance(self, must_stand: bool) -> np.ndarray:
        return find_upright_stance(self.file_model, self.legs, must_stand)

    def _suited_drive(self, joint: int, inertia: float) -> tuple[float, float, float]:
        model, data = self.file_model, self.standing
        if any(joint in leg.joints for leg in self.legs):
            is_ankle = data.xanchor[joint, 2] + self.height < 0.25 * self.hip_height
            stiffness = effort = (_ANKLE_STIFFNESS if is_ankle else _STIFFNESS) * self.torque_scale
        else:
            body = model.jnt_bodyid[joint]
            lever = np.linalg.norm(data.subtree_com[body] - data.xanchor[joint])
            load = model.body_subtreemass[body] * GRAVITY * max(lever, 0.05 * self.hip_height)
            stiffness, effort = _HOLD * load, 4 * load
        # A light link would chatter in the file's own time step.
        bearable = inertia / model.opt.timestep
        stiffness = min(stiffness, 0.25 * bearable / model.opt.timestep)
        return stiffness, min(_DAMPING_TIME * self.time_scale * stiffness, bearable), effort

    def _simplify_feet(self) -> None:
        if self.watched.intersection(self.foot_geoms):
            return
        data, corners = self.standing, []
        radius = 0.015 * self.hip_height
        for name, geoms, leg in zip(self.feet, self._geoms, self.legs, strict=True):
            body, sole = data.body(name), _sole(data, geoms)
            spread = (sole - sole.mean(0))[:, :2] / (np.ptp(sole, axis=0)[:2] + 1e-9)
            outermost = {(spread @ way).argmax() for way in itertools.product((-1, 1), repeat=2)}
            for index, point in enumerate(sole[sorted(outermost)]):
                pos = (np.add(point, [0, 0, radius]) - body.xpos) @ body.xmat.reshape(3, 3)
                corner = self.spec.body(name).add_geom(name=f"{name}_corner{index}_")
                copy_contact(self.spec.geom(self.file_model.geom(leg.foot).name), corner)
                corner.type, corner.size, corner.pos = (
                    mujoco.mjtGeom.mjGEOM_SPHERE,
                    [radius, 0, 0],
                    pos,
                )
                corners.append(corner.name)
        self.foot_geoms = tuple(corners)


def _solid_geoms(model: mujoco.MjModel, body: int) -> list[int]:
    fixed = np.flatnonzero(model.body_weldid[model.geom_bodyid] == body).tolist()
    return [geom for geom in fixed if collides(model, geom)]


def _sole(data: mujoco.MjData, geoms: list[int]) -> np.ndarray:
    """The points at which a level foot touches the ground."""
    hulls = (outline(data, geom) for geom in geoms)
    points = np.concatenate([points - [0, 0, radius] for points, radius in hulls])
    lowest = points[:, 2].min()
    sole = points[points[:, 2] <= lowest + _SOLE * abs(lowest)]
    sole[:, 2] = lowest
    return sole
