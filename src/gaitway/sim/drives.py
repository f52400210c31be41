"""Drives: one PD law for every actuated joint or tendon, however its file describes it.

    torque = clip(stiffness * (pos* - pos) + damping * (vel* - vel) + effort*, effort_limit)

MuJoCo evaluates it in each substep. Its control is the part that the targets fix.

A DC motor's torque also lies within ±stall - slope * vel. That is the law above with `slope * vel`
added and then clipped to ±stall, and a second actuator that takes `slope * vel` off again.
"""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from gaitway.errors import InputError

_JOINT_TRANSMISSIONS = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)
_ACTUATOR = mujoco.mjtObj.mjOBJ_ACTUATOR

TENDON = "tendon/"
"""What the name of a tendon's drive begins with. A pattern may leave it out."""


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
    no_load_speed: float = math.inf
    stall_effort: float = math.inf
    delay: int = 0
    """In physics steps."""

    @property
    def stall(self) -> float:
        return self.stall_effort if math.isfinite(self.stall_effort) else self.effort_limit

    @property
    def slope(self) -> float:
        """The effort that a DC motor loses for each unit of speed."""
        return self.stall / self.no_load_speed if math.isfinite(self.no_load_speed) else 0.0


def joint_actuators(model: mujoco.MjModel) -> dict[int, list[int]]:
    """The ids of the file's actuators, by the id of the hinge or slide joint that they drive."""
    found: dict[int, list[int]] = {}
    for actuator, joint in enumerate(model.actuator_trnid[:, 0].tolist()):
        if model.actuator_trntype[actuator] in _JOINT_TRANSMISSIONS and is_scalar(model, joint):
            found.setdefault(joint, []).append(actuator)
    return found


def tendon_actuators(model: mujoco.MjModel) -> dict[str, list[int]]:
    """The ids of the file's actuators, by the drive's name for the tendon that they pull."""
    found: dict[str, list[int]] = {}
    for actuator in np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON.value):
        name = model.tendon(model.actuator_trnid[actuator, 0]).name
        found.setdefault(TENDON + name, []).append(int(actuator))
    return found


def is_scalar(model: mujoco.MjModel, joint: int) -> bool:
    return model.jnt_type[joint] >= mujoco.mjtJoint.mjJNT_SLIDE.value


def read_drive(model: mujoco.MjModel, name: str) -> Drive:
    """What the file says about the drive of a joint or a tendon."""
    if actuators := tendon_actuators(model).get(name):
        index = model.tendon(name.removeprefix(TENDON)).id
        damping, limited = model.tendon_damping[index], model.tendon_actfrclimited[index]
        total = model.tendon_actfrcrange[index]
    else:
        index = model.joint(name).id
        actuators, damping = joint_actuators(model).get(index, []), model.joint(name).damping[0]
        limited, total = model.jnt_actfrclimited[index], model.jnt_actfrcrange[index]
    drive, limits = Drive(passive_damping=float(damping)), []
    for actuator in actuators:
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
    if limited:
        drive.effort_limit = min(drive.effort_limit, _extent(total))
    return drive


def install_drives(spec: mujoco.MjSpec, model: mujoco.MjModel, drives: dict[str, Drive]) -> None:
    """Replace the joint actuators of `spec`, which compiled to `model`, by `drives`.

    So too those of the tendons among `drives`. The new actuators come last, in the order of
    `drives`, and just before them the second ones of DC motors.
    """
    actuators, names = list(spec.actuators), {}
    replaced = {model.joint(joint).name: ids for joint, ids in joint_actuators(model).items()}
    tendons = {name: ids for name, ids in tendon_actuators(model).items() if name in drives}
    for name, ids in (replaced | tendons).items():
        names[name] = actuators[ids[0]].name
        for actuator in ids:
            spec.delete(actuators[actuator])

    def add(name: str, label: str, stiffness: float, damping: float, limit: float) -> None:
        # Every field is set, since a new actuator starts from the file's defaults.
        actuator = spec.add_actuator(name=label)
        actuator.set_to_motor()
        actuator.target = name.removeprefix(TENDON) if name in tendons else name
        actuator.trntype = (
            mujoco.mjtTrn.mjTRN_TENDON if name in tendons else mujoco.mjtTrn.mjTRN_JOINT
        )
        actuator.gear[:] = [1, 0, 0, 0, 0, 0]
        actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
        actuator.biasprm[:3] = [0, -stiffness, -damping]
        actuator.ctrllimited = actuator.actlimited = mujoco.mjtLimited.mjLIMITED_FALSE
        actuator.forcelimited, actuator.forcerange = _range(limit)
        actuator.inheritrange = actuator.armature = actuator.delay = actuator.nsample = 0
        actuator.damping[:] = 0

    for name, drive in drives.items():
        if drive.slope:
            add(name, "", 0, drive.slope, math.inf)
    for name, drive in drives.items():
        part = spec.tendon(name.removeprefix(TENDON)) if name in tendons else spec.joint(name)
        part.damping[0] = drive.passive_damping
        part.armature += drive.armature
        own, total = (
            (drive.stall, drive.effort_limit) if drive.slope else (drive.effort_limit, math.inf)
        )
        add(name, names.get(name, ""), drive.stiffness, drive.damping - drive.slope, own)
        # The file's limit on the total is dropped, so that the drive's can be raised above it.
        # The margin keeps a motor at rest under it, where MuJoCo integrates the slope implicitly.
        part.actfrclimited, part.actfrcrange = _range(total * (1 + 1e-6))
    kept = {actuator.name for actuator in spec.actuators}
    for sensor in list(spec.sensors):
        if sensor.objtype == _ACTUATOR and sensor.objname not in kept:
            spec.delete(sensor)


def rounded(value: float) -> float:
    """To three figures, which is all that a rule of thumb has."""
    return float(f"{value:.3g}")


def check_motors(model: mujoco.MjModel, drives: dict[str, Drive]) -> None:
    """At its effort limit, a light DC motor can jump past all speeds at which it would ease off."""
    for name, drive in drives.items():
        if not drive.slope:
            continue
        if name.startswith(TENDON):
            mobility = model.tendon_invweight0[model.tendon(name.removeprefix(TENDON)).id]
        else:
            mobility = model.dof_invweight0[model.joint(name).dofadr[0]]
        if drive.slope * mobility * model.opt.timestep > 2:
            raise InputError(
                f"robot.no_load_speed: the motor of {name} would chatter at this physics_dt. "
                f"Make that under {2 / (drive.slope * mobility):.2g} s, or add armature"
            )


def _extent(bounds: np.ndarray) -> float:
    return float(np.abs(bounds).max())


def _range(limit: float) -> tuple[int, list[float]]:
    """Whether MuJoCo is to limit something, and to what."""
    return (1, [-limit, limit]) if math.isfinite(limit) else (0, [0, 0])
