"""The text of `gaitway show`."""

import json
import math
from collections.abc import Sequence
from typing import Any

import mujoco

from gaitway.config import flatten
from gaitway.managers import TaskEnv
from gaitway.runs import RunConfig
from gaitway.sim import Legged
from gaitway.sources.base import SourceEnv
from gaitway.tasks.loading import make, with_inferred
from gaitway.tasks.stand_test import SECONDS, stand_test


def describe_task(config: RunConfig) -> str:
    rows = config.agent.grpo.group_size if config.algo == "grpo" else 1
    with make(config.task, rows, config.sim_device, config.seed) as env:
        # So that what `train` would refuse is refused here too.
        sized = env.outline(config.agent.num_envs) if isinstance(env, SourceEnv) else env
        config.make_trainer(sized).close()
        given, resolved = flatten(config.task), flatten(with_inferred(config.task, env))
        settings = [
            (path, _text(value) + "  (inferred)" * (given[path] is None and value is not None))
            for path, value in resolved.items()
        ]
        spaces = [("action", _space(env.single_action_space))]
        spaces += [(name, _space(space)) for name, space in env.single_observation_space.items()]
        spaces.append(("episode", f"at most {env.max_episode_length} steps of {env.step_dt:g} s"))
        sections = [table("Settings", settings), table("Spaces", spaces)]
        if isinstance(env, TaskEnv):
            sections += [table("Robot", _robot(env)), table("Joints", _joints(env))]
            sections.insert(-2, table("Physics", _physics(env)))
    return "\n\n".join(sections)


def _robot(env: TaskEnv) -> list[tuple[str, str]]:
    robot = env.robot
    rows = [("mass", f"{robot.file_model.body_mass.sum():.4g} kg")]
    if isinstance(robot, Legged):
        rows += [
            ("base", robot.inferred["base"]),
            ("feet", f"{', '.join(robot.feet)} ({', '.join(robot.sides)})"),
            ("standing height", f"{robot.height:.3f} m"),
            ("symmetric", "yes" if robot.mirror else "no"),
            ("stands", _standing(env)),
        ]
    return rows + [("note", note) for note in robot.notes]


def _standing(env: TaskEnv) -> str:
    found = stand_test(env)
    if found.diverged:
        return "no: with the file's own time step and solver, the physics diverges"
    verdict = (
        "no" if not found.stands else "yes" if found.legs > 2 else "yes, once a policy balances it"
    )
    return (
        f"{verdict}: after {SECONDS[found.legs]:g} s it has sunk by {found.sag:.0%} and tilts by "
        f"{math.degrees(found.tilt):.0f} degrees, with {found.joint} at {found.effort:.0%} of its "
        "effort limit"
    )


def _physics(env: TaskEnv) -> list[tuple[str, ...]]:
    """MuJoCo's options, and the file's where the task overrides them."""
    used, written = _options(env.scene.model.opt), _options(env.robot.file_model.opt)
    rows: list[tuple[str, ...]] = [("steps per control step", str(env.scene.substeps), "")]
    for name, value in used.items():
        rows.append((name, value, f"(the file has {written[name]})" * (value != written[name])))
    return rows


def _options(opt: mujoco.MjOption) -> dict[str, str]:
    def word(choice: Any) -> str:
        return choice.name.partition("_")[2].lower()

    choices = {
        "integrator": mujoco.mjtIntegrator,
        "solver": mujoco.mjtSolver,
        "cone": mujoco.mjtCone,
    }
    numbers = "impratio", "iterations", "ls_iterations", "tolerance", "noslip_iterations"
    bits = (bit for name, bit in mujoco.mjtDisableBit.__members__.items() if "DSBL" in name)
    return {
        "timestep": f"{opt.timestep:g} s",
        **{name: word(kind(getattr(opt, name))) for name, kind in choices.items()},
        **{name: f"{getattr(opt, name):g}" for name in numbers},
        "disabled": ", ".join(word(bit) for bit in bits if opt.disableflags & bit.value) or "none",
    }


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


def table(title: str, rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n  ".join([title, *lines])
