"""Rigid transforms, as 4 by 4 matrices."""

import mujoco
import numpy as np

from gaitway.sim.urdf.document import Element, numbers


def origin(element: Element) -> np.ndarray:
    """The element's `<origin>`."""
    given, quat, rotation = element.find("origin"), np.zeros(4), np.zeros(9)
    mujoco.mju_euler2Quat(quat, numbers(given, "rpy", 3, "0 0 0"), "XYZ")
    mujoco.mju_quat2Mat(rotation, quat)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.reshape(3, 3), numbers(given, "xyz", 3, "0 0 0")
    return pose


def quat_of(rotation: np.ndarray) -> np.ndarray:
    quat = np.zeros(4)
    mujoco.mju_mat2Quat(quat, rotation.flatten())
    return quat


def placed(pose: np.ndarray) -> dict[str, np.ndarray]:
    """As the arguments of a body or a geom."""
    return {"pos": pose[:3, 3].copy(), "quat": quat_of(pose[:3, :3])}
