"""What "it is robust" means: the walk test under hardships, one at a time, and standing still."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gaitway import terms
from gaitway.config import Term
from gaitway.env import Summary
from gaitway.errors import InputError
from gaitway.managers import Events, Interval, Task, TaskEnv
from gaitway.policy import Controller
from gaitway.tasks.walk_test import TRIALS, Trials, as_written, check, walk

MOST_ERROR = 0.25
WALK_SECONDS, STOP_SECONDS, STILL_SECONDS = 2.0, 2.0, 3.0
MOST_DRIFT, MOST_STEPPING = 0.02, 0.1


def robust_test(
    env: TaskEnv,
    controller: Controller,
    summary: Summary,
    *,
    mass: float = 1.2,
    friction: float = 0.5,
    latency: float = 0.02,
    shove: float = 0.5,
) -> dict[str, Any]:
    """The plain walk test, four harder ones with tracking limits of 0.25, and a stop.

    They have every mass times `mass`, the feet's `friction`, `latency` in seconds, and a `shove` in
    m/s every 3 s.
    """
    task = as_written(env, controller.metadata)
    heavier = Term(terms.randomize_mass, scale=(mass, mass))
    slippery = Term(terms.randomize_friction, friction=(friction, friction))
    shoves = Interval((3.0, 3.0), _shove, speed=shove)
    hardships = {
        "heavy": replace(task, events=Events(startup={"mass": heavier})),
        "slippery": replace(task, events=Events(startup={"friction": slippery})),
        "late": replace(task, robot=task.robot.replace(delay=round(latency / task.physics_dt))),
        "shoved": replace(task, events=Events(interval={"shove": shoves})),
    }
    result = walk(task, controller)
    verdicts = {name: walk(hard, controller, MOST_ERROR) for name, hard in hardships.items()}
    for name, verdict in (verdicts | {"standing": _stop(task, controller)}).items():
        result["passed"] &= verdict.pop("passed")
        result |= {f"{name}_{figure}": value for figure, value in verdict.items()}
    return result


def _check(env: TaskEnv) -> None:
    check(env)
    ranges = {"mass": (0.1, 10), "friction": (0, 10), "latency": (0, 0.1), "shove": (0, 10)}
    for name, (low, high) in ranges.items():
        if not low <= env.task.solved[name] <= high:
            raise InputError(f"{name}: must be from {low} to {high}, not {env.task.solved[name]}")


robust_test.check = _check  # type: ignore[attr-defined]


def _shove(env: TaskEnv, mask: Tensor, *, speed: float) -> None:
    way = env.random.uniform(-math.pi, math.pi)
    shove = torch.stack([way.cos(), way.sin(), 0 * way], 1) * speed
    env.robot.write_base(mask, lin_vel_w=env.robot.base_lin_vel_w + shove)


def _stop(task: Task, controller: Controller) -> dict[str, Any]:
    """It walks, is given a zero command and time to stop, and must then keep its place and feet."""
    with Trials(task, controller) as world:
        command = world.commands["velocity"].value.clone()
        for seconds, share in (WALK_SECONDS, 1), (STOP_SECONDS, 0):
            for _ in range(round(seconds / world.step_dt)):
                world.follow(share * command)
        start, stepped = world.robot.base_pos[:, :2].clone(), torch.zeros(TRIALS, dtype=torch.bool)
        for _ in range(round(STILL_SECONDS / world.step_dt)):
            world.follow(0 * command)
            stepped |= (world.feet.air_time > 0.03).any(1)
        drift = (world.robot.base_pos[:, :2] - start).norm(dim=1).mean().item() / STILL_SECONDS
        stepping = (stepped | world.fallen).float().mean().item()
    passed = drift <= MOST_DRIFT and stepping <= MOST_STEPPING
    return {"passed": passed, "drift": drift, "stepping": stepping}
