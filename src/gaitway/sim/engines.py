"""Choosing the physics back end."""

import mujoco
import numpy as np

from gaitway.errors import InputError
from gaitway.sim.backend import Backend, Owner
from gaitway.sim.cpu import CpuBackend
from gaitway.sim.physics import Physics


def open_backend(
    model: mujoco.MjModel, qpos: np.ndarray, substeps: int, physics: Physics, owner: Owner
) -> Backend:
    """Worlds of `model` that start at `qpos`, on the owner's device."""
    if model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_SLEEP.value:
        raise InputError("sleeping bodies keep state that cannot be reset or saved: turn it off")
    if owner.device.type == "cpu" and physics.engine != "warp":
        return CpuBackend(model, qpos, substeps, physics.threads, owner)
    if physics.engine == "mujoco":
        raise InputError(f"physics.engine: mujoco runs on the CPU, and not on {owner.device}")
    try:
        from gaitway.sim.warp import WarpBackend
    except ModuleNotFoundError as error:
        if error.name not in ("warp", "mujoco_warp"):
            raise
        raise InputError(
            "MuJoCo Warp, which simulates this task on a GPU, is not installed. "
            'Run: pip install "gaitway[warp]"'
        ) from None
    return WarpBackend(model, qpos, substeps, physics, owner)
