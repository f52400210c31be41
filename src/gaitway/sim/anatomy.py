"""What a robot's geometry says about it: its legs, its feet, and its left-right symmetry.

Nothing here looks at a name. Positions are in the base's frame, with x forward and z up.
"""

import itertools
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from gaitway.config import Patterns, match
from gaitway.errors import InputError
from gaitway.sim.drives import is_scalar, joint_actuators
from gaitway.sim.files import read_robot
from gaitway.sim.ground import remove_geoms
from gaitway.sim.mjcf import compile_spec, names_of

_GEOM = mujoco.mjtGeom
REFLECT = np.array([1.0, -1.0, 1.0])


@dataclass(frozen=True)
class Leg:
    chain: list[int]
    """Every joint from hip to foot."""
    joints: list[int]
    """Those that pose the leg: its hinges, less any passive ones beyond three."""
    foot: int
    """The id of the foot's geom."""
    tip: np.ndarray
    """The point that the foot stands on, in the frame of the geom's body."""

    def tip_position(self, data: mujoco.MjData) -> np.ndarray:
        body = data.model.geom_bodyid[self.foot]
        return data.xpos[body] + data.xmat[body].reshape(3, 3) @ self.tip

    def hip_position(self, data: mujoco.MjData) -> np.ndarray:
        """Where the leg swings fore and aft from: the last joint before the knee."""
        return data.xanchor[self.joints[min(1, len(self.joints) - 2)]]

    def length(self, data: mujoco.MjData) -> float:
        """From hip to foot with the leg straight, leaving out offsets to the side."""
        swinging = self.joints[min(1, len(self.joints) - 2) :]
        points = np.array([*data.xanchor[swinging], self.tip_position(data)])
        axis = data.xaxis[self.joints[-1]]
        return float(np.linalg.norm(np.cross(np.diff(points, axis=0), axis), axis=1).sum())


def posed(model: mujoco.MjModel, qpos: np.ndarray) -> mujoco.MjData:
    """The robot in `qpos`, with its base level at the origin."""
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    data.qpos[:7] = [0, 0, 0, 1, 0, 0, 0]
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return data


def find_legs(model: mujoco.MjModel, feet: list[int] | None) -> list[Leg]:
    """The legs that end in the geoms `feet`, or in the likeliest four.

    The order is front left, front right, hind left, hind right.
    """
    data = posed(model, model.qpos0)
    if feet is None:
        limbs = [leg for foot in limb_ends(model, data) if (leg := _leg(model, data, foot))]
        if len(limbs) < 4:
            raise InputError(
                f"found {len(limbs)} limbs with two or more joints and a geom that collides, and a "
                "quadruped has 4. Name the feet's geoms, if this is one"
            )
        legs = list(min(itertools.combinations(limbs, 4), key=lambda four: _lopsided(data, four)))
        if len(limbs) > 5 and _lopsided(data, legs) > 0.1:
            raise InputError(f"found {len(limbs)} limbs and no four that pair up: name the feet")
    else:
        legs = [leg for foot in feet if (leg := _leg(model, data, foot))]
        if len({leg.joints[0] for leg in legs}) != 4 or len(feet) != 4:
            named = ", ".join(model.geom(foot).name for foot in feet)
            raise InputError(f"needs one geom on each of 4 legs, and matches {named}")
    legs.sort(key=lambda leg: -leg.hip_position(data)[0])
    pairs = legs[:2], legs[2:]
    return [leg for pair in pairs for leg in sorted(pair, key=lambda x: -x.hip_position(data)[1])]


def find_mirror(data: mujoco.MjData, legs: list[Leg]) -> dict[int, tuple[int, float]] | None:
    """Each joint's twin on the other side, and the sign between them. None if it is lopsided."""
    model, tolerance = data.model, 0.05 * legs[0].length(data)
    tips = np.array([leg.tip_position(data) for leg in legs])
    if np.abs(tips * REFLECT - tips[np.arange(len(legs)) ^ 1]).max() > tolerance:
        return None
    scalars = [joint for joint in range(model.njnt) if is_scalar(model, joint)]
    depths = {j: joints_above(model, model.jnt_bodyid[j]).index(j) for j in scalars}
    twins = {  # those of arms and a waist: as far down the tree, and where the mirror shows them
        joint: min(
            (other for other in scalars if depths[other] == depths[joint]),
            key=lambda other: np.linalg.norm(data.xanchor[joint] * REFLECT - data.xanchor[other]),
        )
        for joint in scalars
    }
    for left, right in zip(legs[::2], legs[1::2], strict=True):
        if len(left.chain) != len(right.chain):
            return None
        twins.update(zip(left.chain + right.chain, right.chain + left.chain, strict=True))
    mirror = {}
    for joint, twin in twins.items():
        is_hinge = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE.value
        # A mirror reverses the sense of a turn.
        agreement = data.xaxis[joint] * REFLECT @ data.xaxis[twin] * (-1 if is_hinge else 1)
        apart = np.cross(data.xanchor[joint] * REFLECT - data.xanchor[twin], data.xaxis[twin])
        if abs(agreement) < 0.99 or np.linalg.norm(apart) > tolerance or twins[twin] != joint:
            return None
        mirror[joint] = twin, float(np.sign(agreement))
    return mirror


def count_legs(file: Path) -> int:
    """4 if one limb of a side is more behind another than above it, and otherwise 2.

    Meshes are not loaded, so it is quick. A file that gives no answer counts as a quadruped's.
    """
    try:
        spec = read_robot(file).spec
        remove_geoms(spec, [geom for geom in spec.geoms if geom.meshname])
        for asset in *spec.meshes, *spec.skins:
            spec.delete(asset)
        spec.compiler.boundmass = spec.compiler.boundinertia = 1e-3
        model = compile_spec(spec, file)
    except InputError:  # which loading the robot raises again, in its place
        return 4
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    roots = {}
    for body in range(model.nbody):
        if chain := joints_above(model, body):
            base = data.body(model.body_rootid[body])
            places = (data.xanchor[chain] - base.xpos) @ base.xmat.reshape(3, 3)
            on_left = np.flatnonzero(places[:, 1] > 0.05 * np.abs(places).max())
            if len(on_left) > 1:
                roots[chain[on_left[0]]] = places[on_left[0]]
    apart = (np.abs(one - other) for one, other in itertools.combinations(roots.values(), 2))
    return 4 if not roots or any(gap[0] > gap[2] for gap in apart) else 2


def geoms_named(model: mujoco.MjModel, patterns: Patterns) -> list[int]:
    """The geoms that `patterns` match or, if they name links, the farthest geom of each."""
    try:
        return match(patterns, names_of(model, "geom"), "geoms")
    except InputError as error:
        try:
            bodies = match(patterns, names_of(model, "body"), "bodies")
        except InputError:
            raise error from None
    data, found = posed(model, model.qpos0), []
    for body in bodies:
        geoms = [
            g for g in range(model.ngeom) if model.geom_bodyid[g] == body and collides(model, g)
        ]
        if not geoms:
            raise InputError(f"the link {model.body(body).name} has no geom that collides")
        knee = data.xpos[model.body_weldid[body]]
        found.append(max(geoms, key=lambda geom: _footlike(data, geom, knee)))
    return found


def collides(model: mujoco.MjModel, geom: int) -> bool:
    paired = geom in model.pair_geom1 or geom in model.pair_geom2
    return bool(model.geom_contype[geom] or model.geom_conaffinity[geom] or paired)


def joints_above(model: mujoco.MjModel, body: int) -> list[int]:
    joints: list[int] = []
    while body:
        own = range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])
        joints = [joint for joint in own if is_scalar(model, joint)] + joints
        body = model.body_parentid[body]
    return joints


def limb_ends(model: mujoco.MjModel, data: mujoco.MjData) -> list[int]:
    """For each chain of joints, the geom that reaches farthest past the last joint."""
    links: dict[tuple[int, ...], list[int]] = {}
    for geom in range(model.ngeom):
        if collides(model, geom):
            links.setdefault(tuple(joints_above(model, model.geom_bodyid[geom])), []).append(geom)
    ends = []
    for chain, geoms in links.items():
        if chain and not any(other[: len(chain)] == chain != other for other in links):
            knee = data.xanchor[chain[-1]]
            ends.append(max(geoms, key=lambda geom: _footlike(data, geom, knee)))
    return ends


def _footlike(data: mujoco.MjData, geom: int, knee: np.ndarray) -> float:
    """A shank's geom often reaches as far as the foot's, but its centre is much nearer."""
    points, radius = outline(data, geom)
    reach = np.linalg.norm(points - knee, axis=1).max() + radius
    return float(reach + 0.5 * np.linalg.norm(data.geom_xpos[geom] - knee))


def _leg(model: mujoco.MjModel, data: mujoco.MjData, foot: int) -> Leg | None:
    body = model.geom_bodyid[foot]
    chain, driven = joints_above(model, body), joint_actuators(model)
    hinges = [
        joint for joint in chain if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE.value
    ]
    joints = [joint for joint in hinges if joint in driven]
    joints = joints if len(joints) > 2 else hinges
    if len(joints) < 2:
        return None
    points, _ = outline(data, foot)
    knee = data.xanchor[joints[-1]]
    reach = np.linalg.norm(points - knee, axis=1)
    tip = points[reach > 0.97 * reach.max()].mean(0)
    return Leg(chain, joints, foot, (tip - data.xpos[body]) @ data.xmat[body].reshape(3, 3))


def lowest_point(data: mujoco.MjData, geom: int) -> float:
    points, radius = outline(data, geom)
    return float(points[:, 2].min() - radius)


def outline(data: mujoco.MjData, geom: int) -> tuple[np.ndarray, float]:
    """A geom as the hull of some points, grown by a radius."""
    model = data.model
    kind, size = _GEOM(model.geom_type[geom]), model.geom_size[geom]
    radius = 0.0
    if kind == _GEOM.mjGEOM_MESH:
        mesh = model.mesh(model.geom_dataid[geom])
        points = model.mesh_vert[mesh.vertadr[0] : mesh.vertadr[0] + mesh.vertnum[0]]
    elif kind == _GEOM.mjGEOM_BOX:
        points = np.array(list(itertools.product((-1, 1), repeat=3))) * size
    elif kind == _GEOM.mjGEOM_CYLINDER:
        turns = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        rim = [(np.cos(turn), np.sin(turn), end) for turn in turns for end in (-1, 1)]
        points = np.array(rim) * size[[0, 0, 1]]
    elif kind == _GEOM.mjGEOM_CAPSULE:
        points, radius = np.array([[0, 0, -size[1]], [0, 0, size[1]]]), size[0]
    else:
        points, radius = np.zeros((1, 3)), size[size > 0].min()
    return data.geom_xpos[geom] + points @ data.geom_xmat[geom].reshape(3, 3).T, float(radius)


def _lopsided(data: mujoco.MjData, legs: "tuple[Leg, ...] | list[Leg]") -> float:
    """How far the limbs' roots are from being each other's mirror images, in metres."""
    roots = np.array([data.xanchor[leg.joints[0]] for leg in legs])
    gaps = np.linalg.norm(roots[:, None] * REFLECT - roots, axis=2) + np.diag([np.inf] * len(legs))
    return float(gaps.min(1).sum())
