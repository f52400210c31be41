"""Joint drives: one PD law for every actuated joint, however its file describes it.

    torque = clip(stiffness * (pos* - pos) + damping * (vel* - vel) + effort*, effort_limit)

MuJoCo evaluates it in each substep. Its control is the part that the targets fix.
"""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

_JOINT_TRANSMISSIONS = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)
_ACTUATOR = mujoco.mjtObj.mjOBJ_ACTUATOR


@dataclass
class Drive:
    stiffness: float = 0.0
    damping: float = 0.0
    effort_limit: float = math.inf
    armature: float = 0.0
    """Rotor inertia that the file's actuators add to the joint."""
    passive_damping: float = 0.0
    """Damping that acts whatever the effort limit: the joint's, and its actuators'."""
    is_pd: bool = True
    """False if the file's actuator has dynamics or a force law that a PD law cannot express."""


def joint_actuators(model: mujoco.MjModel) -> dict[int, list[int]]:
    """The ids of the file's actuators, by the id of the hinge or slide joint that they drive."""
    found: dict[int, list[int]] = {}
    for actuator, joint in enumerate(model.actuator_trnid[:, 0].tolist()):
        if model.actuator_trntype[actuator] in _JOINT_TRANSMISSIONS and is_scalar(model, joint):
            found.setdefault(joint, []).append(actuator)
    return found


def is_scalar(model: mujoco.MjModel, joint: int) -> bool:
    return model.jnt_type[joint] >= mujoco.mjtJoint.mjJNT_SLIDE.value


def read_drive(model: mujoco.MjModel, joint: int) -> Drive:
    """What the file says about a joint's drive."""
    drive = Drive(passive_damping=float(model.dof_damping[model.jnt_dofadr[joint]]))
    limits = []
    for actuator in joint_actuators(model).get(joint, []):
        gear, gain = model.actuator_gear[actuator, 0], model.actuator_gainprm[actuator, 0]
        bias_type = model.actuator_biastype[actuator]
        drive.is_pd &= bool(
            model.actuator_dyntype[actuator] == mujoco.mjtDyn.mjDYN_NONE.value
            and model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED.value
            and bias_type <= mujoco.mjtBias.mjBIAS_AFFINE.value
        )
        limit = math.inf
        if bias_type == mujoco.mjtBias.mjBIAS_AFFINE.value:
            drive.stiffness -= float(model.actuator_biasprm[actuator, 1] * gear**2)
            drive.damping -= float(model.actuator_biasprm[actuator, 2] * gear**2)
        elif bias_type == mujoco.mjtBias.mjBIAS_NONE.value:  # a motor: its control is a force
            control = model.actuator_ctrladr[actuator]
            if model.actuator_ctrllimited[control]:
                limit = abs(gain) * _extent(model.actuator_ctrlrange[control])
        if model.actuator_forcelimited[actuator]:
            limit = min(limit, _extent(model.actuator_forcerange[actuator]))
        limits.append(limit * abs(gear))
        drive.armature += float(model.actuator_armature[actuator] * gear**2)
        drive.passive_damping += float(model.actuator_damping[actuator] * gear**2)
    drive.effort_limit = float(max(limits, default=math.inf))
    if model.jnt_actfrclimited[joint]:
        drive.effort_limit = min(drive.effort_limit, _extent(model.jnt_actfrcrange[joint]))
    return drive


def install_drives(spec: mujoco.MjSpec, model: mujoco.MjModel, drives: dict[str, Drive]) -> None:
    """Replace the joint actuators of `spec`, which compiled to `model`, by `drives`.

    The new actuators come last, in the order of `drives`.
    """
    actuators = list(spec.actuators)
    names = {}
    for joint_id, ids in joint_actuators(model).items():
        names[model.joint(joint_id).name] = actuators[ids[0]].name
        for actuator in ids:
            spec.delete(actuators[actuator])
    for joint, drive in drives.items():
        spec.joint(joint).damping[0] = drive.passive_damping
        spec.joint(joint).armature += drive.armature
        limited = math.isfinite(drive.effort_limit)
        # Every field is set, since a new actuator starts from the file's defaults.
        actuator = spec.add_actuator(name=names.get(joint, ""), target=joint)
        actuator.set_to_motor()
        actuator.trntype = mujoco.mjtTrn.mjTRN_JOINT
        actuator.gear[:] = [1, 0, 0, 0, 0, 0]
        actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
        actuator.biasprm[:3] = [0, -drive.stiffness, -drive.damping]
        actuator.ctrllimited = actuator.actlimited = mujoco.mjtLimited.mjLIMITED_FALSE
        actuator.forcelimited = int(limited)
        actuator.forcerange = [-drive.effort_limit, drive.effort_limit] if limited else [0, 0]
        actuator.inheritrange = actuator.armature = actuator.delay = actuator.nsample = 0
        actuator.damping[:] = 0
        # The drive's limit stands alone, so that it can be raised as well as lowered.
        spec.joint(joint).actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
    kept = {actuator.name for actuator in spec.actuators}
    for sensor in list(spec.sensors):
        if sensor.objtype == _ACTUATOR and sensor.objname not in kept:
            spec.delete(sensor)


def _extent(bounds: np.ndarray) -> float:
    return float(np.abs(bounds).max())
