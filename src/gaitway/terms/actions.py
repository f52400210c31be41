"""Joint and tendon targets: position, velocity and effort."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from gaitway.config import Patterns, PerName, at, per_name
from gaitway.errors import InputError
from gaitway.managers import DriveTerm, JointActionTerm, TaskEnv
from gaitway.managers.drive_terms import Affine, Clip
from gaitway.sim.actuation import Target

_LEG_SWING = 0.2  # rad per unit of action


class QposTerm(JointActionTerm):
    """Position targets, `clip(scale * action + offset)`. The offset "default" is the default pose.

    Targets are not clipped to the joints' ranges: a PD drive needs to aim past a limit to push.
    """

    target = "pos"


class DeltaQposTerm(JointActionTerm):
    """Position targets, `clip(pos + scale * action + offset)`, from the measured position."""

    target = "pos"

    def __init__(
        self,
        env: TaskEnv,
        *,
        joints: Patterns = ".*",
        scale: PerName = 1.0,
        offset: PerName = 0.0,
        clip: Clip = None,
        bound: float = 1.0,
        smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            env,
            joints=joints,
            scale=scale,
            offset=offset,
            clip=clip,
            bound=bound,
            smoothing=smoothing,
        )
        self.measured = tuple(self.joints)

    def rule(self, action: Tensor, pos: Tensor, last: Tensor) -> Tensor:
        return self._affine.clip(pos + action * self._affine.scale + self._affine.offset)


class QposNormalizedTerm(JointActionTerm):
    """Position targets, with `scale * action + offset` at -1 and 1 on a joint's two limits."""

    target = "pos"

    def __init__(
        self,
        env: TaskEnv,
        *,
        joints: Patterns = ".*",
        scale: PerName = 1.0,
        offset: PerName = 0.0,
        clip: Clip = None,
        bound: float = 1.0,
        smoothing: float = 0.0,
    ) -> None:
        names = self.find(env, joints)
        given, scales, offsets = Affine(env, names, scale, offset, None, "joints"), {}, {}
        for name, factor, shift in zip(names, given.scales, given.offsets, strict=True):
            low, high = _limits(env, name, "joints")
            scales[name], offsets[name] = (
                factor * (high - low) / 2,
                low + (shift + 1) * (high - low) / 2,
            )
        super().__init__(
            env,
            joints=joints,
            scale=scales,
            offset=offsets,
            clip=clip,
            bound=bound,
            smoothing=smoothing,
        )


class QvelTerm(JointActionTerm):
    """Velocity targets, `clip(scale * action + offset)`. The joints' stiffness is set to zero."""

    target = "vel"


class QfTerm(JointActionTerm):
    """Forces or torques, `clip(scale * action + offset)`. The joints' PD gains are set to zero."""

    target = "effort"


class LegTargets(QposTerm):
    """Position targets about the default pose, with a `scale` that suits the drives if it is null.

    One unit of action is a fifth of a radian, or what half of a weak drive's effort can hold.
    """

    def __init__(
        self,
        env: TaskEnv,
        *,
        joints: Patterns = ".*",
        scale: PerName | None = None,
        offset: PerName | Literal["default"] = "default",
        clip: Clip = None,
        bound: float = 6.0,
        smoothing: float = 0.0,
    ) -> None:
        drives = {name: env.robot.drives[name] for name in self.find(env, joints)}
        # A drive with no stiffness is refused below.
        held = [d.effort_limit / d.stiffness if d.stiffness else math.inf for d in drives.values()]
        suited = [round(min(_LEG_SWING, angle / 2), 3) for angle in held]
        with at("scale"):
            scales = dict(zip(drives, per_name(scale, list(drives), suited), strict=True))
        self.inferred: dict[str, Any] = {"scale": scales}
        super().__init__(
            env,
            joints=joints,
            scale=scales,
            offset=offset,
            clip=clip,
            bound=bound,
            smoothing=smoothing,
        )


class TendonTerm(JointActionTerm):
    """Targets for tendons' length, speed or force, `clip(scale * action + offset)`.

    The offset "default" is the length in the default pose. The tendons must be in `robot.tendons`.
    """

    def __init__(
        self,
        env: TaskEnv,
        *,
        tendons: Patterns = ".*",
        target: Target = "pos",
        scale: PerName = 1.0,
        offset: PerName | Literal["default"] = 0.0,
        clip: Clip = None,
        bound: float = 1.0,
        smoothing: float = 0.0,
    ) -> None:
        self.target = target
        super().__init__(
            env,
            joints=tendons,
            scale=scale,
            offset=offset,
            clip=clip,
            bound=bound,
            smoothing=smoothing,
        )

    def find(self, env: TaskEnv, patterns: Patterns) -> list[str]:
        with at("tendons"):
            return env.robot.find_tendons(patterns)

    def mirror(self) -> None:
        return None


class BinaryGripperTerm(DriveTerm):
    """One number for some `joints` or `tendons`: below zero they go to `closed`, else `open`.

    If null, these are a joint's lower and upper limit.
    """

    target = "pos"
    action_dim = 1

    def __init__(
        self,
        env: TaskEnv,
        *,
        joints: Patterns | None = None,
        tendons: Patterns | None = None,
        open: PerName | None = None,
        closed: PerName | None = None,
        smoothing: float = 0.0,
    ) -> None:
        if joints is None and tendons is None:
            raise InputError("give the joints or the tendons of the gripper")
        with at("joints"):
            names = env.robot.find_actuated(joints) if joints is not None else []
        with at("tendons"):
            names += env.robot.find_tendons(tendons) if tendons is not None else []
        ends = []
        for end, (setting, value) in enumerate([("closed", closed), ("open", open)]):
            with at(setting):
                given = zip(names, per_name(value, names, math.nan), strict=True)
            ends.append(
                [_limits(env, name, setting)[end] if math.isnan(x) else x for name, x in given]
            )
        self._closed, self._open = env.tensor(ends).unbind()
        super().__init__(env, names, 1.0, smoothing)

    def rule(self, action: Tensor, pos: Tensor, last: Tensor) -> Tensor:
        return torch.where(action < 0, self._closed, self._open)


def _limits(env: TaskEnv, name: str, setting: str) -> list[float]:
    robot = env.robot
    limits = robot.joint_range[robot.joints.index(name)] if name in robot.joints else [math.inf]
    if math.isinf(limits[0]):
        raise InputError(f"{setting}: {name} has no limits to go by")
    return list(map(float, limits))
