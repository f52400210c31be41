"""The mirror image of a vector with one entry per joint."""

from gaitway.env import Mirror
from gaitway.sim import Robot


def joint_mirror(robot: Robot, joints: list[str], about_default: bool = False) -> Mirror | None:
    """For joint speeds and efforts or, `about_default`, positions. None if a twin is left out."""
    twins: dict[str, tuple[str, float]] = getattr(robot, "mirror", {})
    if any(joint not in twins or twins[joint][0] not in joints for joint in joints):
        return None
    mirror = Mirror.of(
        [twins[joint][1] for joint in joints], [joints.index(twins[joint][0]) for joint in joints]
    )
    if not about_default:
        return mirror
    return mirror.scaled([1.0] * len(joints), [robot.default_pos[joint] for joint in joints])
