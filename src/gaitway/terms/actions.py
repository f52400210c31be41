"""Joint targets: position, velocity and effort."""

from typing import Any, Literal

from gaitway.config import Patterns, PerName, at, per_name
from gaitway.errors import InputError
from gaitway.managers import JointActionTerm, TaskEnv

_LEG_SWING = 0.2  # rad per unit of action


class QposTerm(JointActionTerm):
    """Position targets, `clip(scale * action + offset)`. The offset "default" is the default pose.

    Targets are not clipped to the joints' ranges: a PD drive needs to aim past a limit to push.
    """

    target = "pos"

    def prepare_drives(self, env: TaskEnv) -> None:
        _require_gain(env, self.joints, "stiffness")


class QvelTerm(JointActionTerm):
    """Velocity targets, `clip(scale * action + offset)`. The joints' stiffness is set to zero."""

    target = "vel"

    def prepare_drives(self, env: TaskEnv) -> None:
        _require_gain(env, self.joints, "damping")
        _remove_gain(env, self.joints, "stiffness")


class QfTerm(JointActionTerm):
    """Forces or torques, `clip(scale * action + offset)`. The joints' PD gains are set to zero."""

    target = "effort"

    def prepare_drives(self, env: TaskEnv) -> None:
        _remove_gain(env, self.joints, "stiffness")
        _remove_gain(env, self.joints, "damping")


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
        clip: tuple[float, float] | dict[str, tuple[float, float]] | None = None,
        bound: float = 6.0,
    ) -> None:
        with at("joints"):
            drives = {name: env.robot.drives[name] for name in env.robot.find_actuated(joints)}
        _require_gain(env, list(drives), "stiffness")
        suited = [
            round(min(_LEG_SWING, drive.effort_limit / drive.stiffness / 2), 3)
            for drive in drives.values()
        ]
        with at("scale"):
            scales = dict(zip(drives, per_name(scale, list(drives), suited), strict=True))
        self.inferred: dict[str, Any] = {"scale": scales}
        super().__init__(env, joints=joints, scale=scales, offset=offset, clip=clip, bound=bound)


def _require_gain(env: TaskEnv, joints: list[str], gain: str) -> None:
    for joint in joints:
        if not getattr(env.robot.drives[joint], gain) > 0:
            raise InputError(
                f"{joint} has no {gain}, so it would ignore its target. Set robot.{gain}"
            )


def _remove_gain(env: TaskEnv, joints: list[str], gain: str) -> None:
    drives = [env.robot.drives[joint] for joint in joints]
    if any(getattr(drive, gain) for drive in drives):
        for drive in drives:
            setattr(drive, gain, 0.0)
        env.robot.write_gains(env.all_rows, tuple(joints), **{gain: 0.0})
