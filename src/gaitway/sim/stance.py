"""A pose to stand in: the file's, if it has one that stands, or one solved from the geometry."""

import itertools

import mujoco
import numpy as np

from gaitway.errors import InputError
from gaitway.sim.anatomy import Leg, posed

_EXTENSION = 0.7  # of a straight leg's length
_CROUCH = 0.04  # of a biped's straight leg
_MARGIN = 0.1  # of a joint's range, left free at each end


def find_stance(model: mujoco.MjModel, legs: list[Leg], must_stand: bool) -> np.ndarray:
    """A `qpos` in which the robot stands. The base's part of it is left to the caller."""
    for qpos in _written_poses(model):
        if stands(model, legs, qpos):
            return qpos.copy()
    data = _within_limits(model)
    ground = np.mean([leg.hip_position(data)[2] - _EXTENSION * leg.length(data) for leg in legs])
    for leg in legs:
        goal = np.array([leg.hip_position(data)[0], leg.tip_position(data)[1], ground])
        if _solve_leg(data, leg, goal) > 0.25 * leg.length(data) and must_stand:
            raise _no_stance(model, leg)
    return data.qpos.copy()


def find_upright_stance(model: mujoco.MjModel, legs: list[Leg], must_stand: bool) -> np.ndarray:
    """The same for a biped, whose soles are level with its legs straight, in the file's own pose.

    The knees bend a little, and the soles stay level, under the centre of mass.
    """
    data = _within_limits(model)
    straight = np.mean([leg.hip_position(data)[2] - leg.tip_position(data)[2] for leg in legs])
    for qpos in _written_poses(model):
        if _stands_upright(posed(model, qpos), legs, float(straight)):
            return qpos.copy()
    level = posed(model, model.qpos0)
    ground = np.mean([leg.tip_position(data)[2] for leg in legs]) + _CROUCH * straight
    for _ in range(3):  # the legs move the centre of mass as they go under it
        under = data.subtree_com[0, 0]
        for leg in legs:
            goal = np.array([under, leg.tip_position(level)[1], ground])
            sole = level.xquat[model.geom_bodyid[leg.foot]] if len(leg.joints) > 4 else None
            if _solve_leg(data, leg, goal, sole) > 0.1 * straight and must_stand:
                raise _no_stance(model, leg)
        mujoco.mj_comPos(model, data)
    return data.qpos.copy()


def _stands_upright(data: mujoco.MjData, legs: list[Leg], straight: float) -> bool:
    tips = np.array([leg.tip_position(data) for leg in legs])
    drop = np.mean([leg.hip_position(data)[2] for leg in legs]) - tips[:, 2].mean()
    is_under = np.abs(tips[:, 0] - data.subtree_com[0, 0]).max() < 0.1 * straight
    return bool(is_under and np.ptp(tips[:, 2]) < 0.02 * straight and 0.7 < drop / straight < 0.985)


def _written_poses(model: mujoco.MjModel) -> list[np.ndarray]:
    keys = sorted(range(model.nkey), key=lambda key: model.key(key).name != "home")
    return [*model.key_qpos[keys], model.qpos0]


def _within_limits(model: mujoco.MjModel) -> mujoco.MjData:
    qpos, limited = model.qpos0.copy(), np.flatnonzero(model.jnt_limited[1:]) + 1
    places = model.jnt_qposadr[limited]
    qpos[places] = np.clip(qpos[places], *model.jnt_range[limited].T)
    return posed(model, qpos)


def _no_stance(model: mujoco.MjModel, leg: Leg) -> InputError:
    return InputError(
        f"the file has no pose that stands, and {model.geom(leg.foot).name} cannot reach "
        "the ground under its hip. Give one. The base's x must point forward and its z up"
    )


def stands(model: mujoco.MjModel, legs: list[Leg], qpos: np.ndarray) -> bool:
    """Whether the feet are level, near their hips, and neither tucked in nor at full stretch."""
    data = posed(model, qpos)
    tips = np.array([leg.tip_position(data) for leg in legs])
    hips = np.array([leg.hip_position(data) for leg in legs])
    offsets = (tips - hips) / legs[0].length(data)
    return bool(
        np.ptp(tips[:, 2]) < 0.1 * legs[0].length(data)
        and (np.abs(offsets[:, 0]) < 0.35).all()
        and ((offsets[:, 2] < -0.45) & (offsets[:, 2] > -0.92)).all()
    )


def _solve_leg(
    data: mujoco.MjData, leg: Leg, goal: np.ndarray, sole: np.ndarray | None = None
) -> float:
    """Put the foot at `goal`, turned as the quaternion `sole`. Returns how far it falls short."""
    model = data.model
    places, length = model.jnt_qposadr[leg.joints], leg.length(data)
    limits = model.jnt_range[leg.joints].copy()
    free = model.jnt_limited[leg.joints] == 0
    limits[free] = -np.pi, np.pi
    margin = _MARGIN * np.minimum(np.ptp(limits, axis=1), 2)
    low, high = limits[:, 0] + margin, limits[:, 1] - margin
    rest = data.qpos[places].copy()
    knee = len(leg.joints) - 1
    if sole is not None:  # which has an ankle below its knee
        middle = (leg.hip_position(data)[2] + goal[2]) / 2
        swings = np.abs(data.xaxis[leg.joints, 1]) > 0.9
        knee = int((np.abs(data.xanchor[leg.joints, 2] - middle) + ~swings).argmin())

    solutions = []
    for bends in itertools.product((-1.0, 1.0), repeat=2):  # a knee can bend either way
        start = rest.copy()
        start[[knee - 1, knee]] += bends if sole is None else (0, bends[1])
        error = _reach(data, leg, goal, sole, np.clip(start, low, high), low, high)
        knee_forward = data.xanchor[leg.joints[knee], 0] > goal[0]
        moved = np.abs(data.qpos[places] - rest).sum()
        cost = 100 * error / length + (0.5 if sole is None else -0.5) * knee_forward + 0.1 * moved
        solutions.append((cost, error, data.qpos[places].copy()))
    _, error, angles = min(solutions, key=lambda solution: solution[0])
    data.qpos[places] = angles
    mujoco.mj_kinematics(model, data)
    return error


def _reach(
    data: mujoco.MjData,
    leg: Leg,
    goal: np.ndarray,
    sole: np.ndarray | None,
    angles: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> float:
    """Damped least squares from `angles`. Leaves the leg there, and returns the distance left."""
    model = data.model
    body, count = model.geom_bodyid[leg.foot], 3 if sole is None else 6
    jacobian, error = np.zeros((6, model.nv)), np.zeros(6)
    for _ in range(60):
        data.qpos[model.jnt_qposadr[leg.joints]] = angles
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        tip = leg.tip_position(data)
        mujoco.mj_jac(model, data, jacobian[:3], jacobian[3:], tip, body)
        error[:3] = goal - tip
        if sole is not None:
            mujoco.mju_subQuat(error[3:], sole, data.xquat[body])
            error[3:] = data.xmat[body].reshape(3, 3) @ error[3:]
        own = jacobian[:count, model.jnt_dofadr[leg.joints]]
        step = own.T @ np.linalg.solve(own @ own.T + 1e-4 * np.eye(count), error[:count])
        angles = np.clip(angles + np.clip(step, -0.3, 0.3), low, high)
    return float(np.linalg.norm(error[:3]))
