"""A pose to stand in: the file's, if it has one that stands, or one solved from the geometry."""

import itertools

import mujoco
import numpy as np

from gaitway.errors import InputError
from gaitway.sim.anatomy import Leg, posed

_EXTENSION = 0.7  # of a straight leg's length
_MARGIN = 0.1  # of a joint's range, left free at each end


def find_stance(model: mujoco.MjModel, legs: list[Leg], must_stand: bool) -> np.ndarray:
    """A `qpos` in which the robot stands. The base's part of it is left to the caller."""
    keys = sorted(range(model.nkey), key=lambda key: model.key(key).name != "home")
    for qpos in *model.key_qpos[keys], model.qpos0:
        if stands(model, legs, qpos):
            return qpos.copy()
    data = posed(model, model.qpos0)
    limited = np.flatnonzero(model.jnt_limited[1:]) + 1
    places = model.jnt_qposadr[limited]
    data.qpos[places] = np.clip(data.qpos[places], *model.jnt_range[limited].T)
    mujoco.mj_kinematics(model, data)
    ground = np.mean([leg.hip_position(data)[2] - _EXTENSION * leg.length(data) for leg in legs])
    for leg in legs:
        if _solve_leg(data, leg, float(ground)) > 0.25 * leg.length(data) and must_stand:
            raise InputError(
                f"the file has no pose that stands, and {model.geom(leg.foot).name} cannot reach "
                "the ground under its hip. Give one. The base's x must point forward and its z up"
            )
    return data.qpos.copy()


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


def _solve_leg(data: mujoco.MjData, leg: Leg, ground: float) -> float:
    """Put the foot under its hip at the height `ground`. Returns by how much it falls short."""
    model = data.model
    places, length = model.jnt_qposadr[leg.joints], leg.length(data)
    limits = model.jnt_range[leg.joints].copy()
    free = model.jnt_limited[leg.joints] == 0
    limits[free] = -np.pi, np.pi
    margin = _MARGIN * np.minimum(np.ptp(limits, axis=1), 2)
    low, high = limits[:, 0] + margin, limits[:, 1] - margin
    rest = data.qpos[places].copy()
    goal = np.array([leg.hip_position(data)[0], leg.tip_position(data)[1], ground])

    solutions = []
    for bends in itertools.product((-1.0, 1.0), repeat=2):  # a knee can bend either way
        start = rest.copy()
        start[-2:] += bends
        error = _reach(data, leg, goal, np.clip(start, low, high), low, high)
        knee_forward = data.xanchor[leg.joints[-1], 0] > goal[0]
        moved = np.abs(data.qpos[places] - rest).sum()
        cost = 100 * error / length + 0.5 * knee_forward + 0.1 * moved
        solutions.append((cost, error, data.qpos[places].copy()))
    _, error, angles = min(solutions, key=lambda solution: solution[0])
    data.qpos[places] = angles
    mujoco.mj_kinematics(model, data)
    return error


def _reach(
    data: mujoco.MjData,
    leg: Leg,
    goal: np.ndarray,
    angles: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> float:
    """Damped least squares from `angles`. Leaves the leg there, and returns the distance left."""
    model = data.model
    jacobian = np.zeros((3, model.nv))
    for _ in range(60):
        data.qpos[model.jnt_qposadr[leg.joints]] = angles
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        tip = leg.tip_position(data)
        mujoco.mj_jac(model, data, jacobian, None, tip, model.geom_bodyid[leg.foot])
        own = jacobian[:, model.jnt_dofadr[leg.joints]]
        step = own.T @ np.linalg.solve(own @ own.T + 1e-4 * np.eye(3), goal - tip)
        angles = np.clip(angles + np.clip(step, -0.3, 0.3), low, high)
    return float(np.linalg.norm(goal - tip))
