"""What "it crosses steps" means: up a flight of stairs and down the other side."""

from dataclasses import replace
from typing import Any

import torch

from gaitway import terms
from gaitway.config import Term
from gaitway.env import Summary
from gaitway.errors import InputError
from gaitway.managers import Events, TaskEnv
from gaitway.policy import Controller
from gaitway.sim import Terrain
from gaitway.sim.legged import legged
from gaitway.sim.terrain import TILE
from gaitway.tasks.walk_test import TRIALS, Trials, as_written, check, walk

SPEED, SECONDS, LEAST_CROSSED = 0.6, 15.0, 0.9
_CLEAR = 0.5  # m from the lowest step to the base, at the start and at the finish


def step_test(
    env: TaskEnv, controller: Controller, summary: Summary, *, step_height: float = 0.08
) -> dict[str, Any]:
    """The walk test, and 64 trials over five steps up and five down, with treads of 0.3 m.

    The whole robot collides. It is steered along the middle at 0.6 m/s, and has 15 s.
    """
    flat, middle = as_written(env, controller.metadata), TILE / 2
    stairs = Term(Terrain, kinds=("stairs",), levels=1, step_height=step_height)
    start = Term(
        terms.reset_root_state_uniform,
        x=(-0.6, -0.2),
        y=(middle - 0.2, middle + 0.2),
        yaw=(-0.2, 0.2),
    )
    course = replace(
        flat, objects=flat.objects | {"stairs": stairs}, events=Events(reset={"start": start})
    )
    with Trials(course, controller) as world:
        robot, terrain = world.robot, legged(world.robot).terrain
        assert terrain is not None
        topped, crossed = torch.zeros(2, TRIALS, dtype=torch.bool)
        for _ in range(round(SECONDS / world.step_dt)):
            aside, leftward = middle - robot.base_pos[:, 1], robot.base_rotation[:, 1, 0]
            steering = torch.stack([0 * aside + SPEED, aside.clamp(-0.3, 0.3), -leftward], 1)
            world.follow(steering)
            x, y, _ = robot.base_pos.unbind(1)
            topped |= terrain.height(x, y) > 4.5 * step_height
            crossed |= topped & ~world.fallen & (x > middle + terrain.foot_of_stairs + _CLEAR)
            if (crossed | world.fallen).all():
                break
    share, result = crossed.float().mean().item(), walk(flat, controller)
    return result | {"passed": result["passed"] and share >= LEAST_CROSSED, "crossed": share}


def _check(env: TaskEnv) -> None:
    check(env)
    if not 0 < (height := env.task.solved["step_height"]) <= 1:
        raise InputError(f"step_height: must be above 0 and at most 1 m, not {height}")


step_test.check = _check  # type: ignore[attr-defined]
