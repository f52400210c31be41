"""The text of `gaitway show`."""

import json
from collections.abc import Sequence
from typing import Any

from gaitway.config import flatten
from gaitway.managers import TaskEnv
from gaitway.runs import RunConfig
from gaitway.sim import Quadruped
from gaitway.tasks.loading import make, with_inferred


def describe_task(config: RunConfig) -> str:
    with make(config.task, 1, config.sim_device, config.seed) as env:
        config.make_trainer(env).close()  # so that what `train` would refuse is refused here too
        given, resolved = flatten(config.task), flatten(with_inferred(config.task, env))
        settings = [
            (path, _text(value) + "  (inferred)" * (given[path] is None and value is not None))
            for path, value in resolved.items()
        ]
        spaces = [("action", _space(env.single_action_space))]
        spaces += [(name, _space(space)) for name, space in env.single_observation_space.items()]
        spaces.append(("episode", f"at most {env.max_episode_length} steps of {env.step_dt:g} s"))
        sections = [_table("Settings", settings), _table("Spaces", spaces)]
        if isinstance(env, TaskEnv):
            sections += [_table("Robot", _robot(env)), _table("Joints", _joints(env))]
    return "\n\n".join(sections)


def _robot(env: TaskEnv) -> list[tuple[str, str]]:
    robot, scene = env.robot, env.scene
    rows = [("mass", f"{scene.model.body_mass.sum():.4g} kg")]
    if isinstance(robot, Quadruped):
        rows += [
            ("base", robot.inferred["base"]),
            ("feet", f"{', '.join(robot.feet)} (front left, front right, hind left, hind right)"),
            ("standing height", f"{robot.height:.3f} m"),
            ("symmetric", "yes" if robot.mirror else "no"),
        ]
    written = robot.file_model.opt.timestep
    steps = f"{scene.substeps} x {scene.physics_dt:g} s per step (the file has {written:g} s)"
    return [*rows, ("physics", steps)]


def _joints(env: TaskEnv) -> list[tuple[str, ...]]:
    robot = env.robot
    twins = robot.inferred.get("mirror") or {}
    rows = [("name", "range", "default", "stiffness", "damping", "effort limit", "mirror")]
    for name, (low, high) in zip(robot.joints, robot.joint_range, strict=True):
        drive = robot.drives.get(name)
        gains = [drive.stiffness, drive.damping, drive.effort_limit] if drive else []
        cells = [f"{value:.4g}" for value in gains] or ["passive", "", ""]
        limits, default = f"{low:.4g} to {high:.4g}", f"{robot.default_pos[name]:.4g}"
        rows.append((name, limits, default, *cells, twins.get(name, "")))  # type: ignore[arg-type]
    return list(rows)


def _text(value: Any) -> str:
    """As it would be typed after "=". A mapping with one number throughout is that number."""
    if isinstance(value, dict) and len(set(map(repr, value.values()))) == 1 < len(value):
        value = next(iter(value.values()))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _space(space: Any) -> str:
    return " ".join(str(space).split())


def _table(title: str, rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n  ".join([title, *lines])
