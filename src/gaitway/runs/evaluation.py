"""Judging a run by its exported controller."""

import json
import math
import time
from collections.abc import Callable
from typing import Any

import torch

from gaitway.config import Term, at, check_call, suggest
from gaitway.env import Env, Summary
from gaitway.errors import InputError
from gaitway.managers.task import metric_reaches
from gaitway.policy import Controller
from gaitway.runs.config import RunConfig, without_warp
from gaitway.runs.exporting import readings_of
from gaitway.runs.folder import Run
from gaitway.tasks.loading import make, solved_of
from gaitway.tasks.sourced import SourceTask
from gaitway.tasks.walk_test import recorded_walk

EPISODES = 64


def check_judgeable(env: Env, solved: Term) -> None:
    """Refuse before training what would fail only after it."""
    for name in env.statistics.metrics:
        if name in ("passed", "episodes", "return", "length"):
            raise InputError(f"metrics.{name}: an evaluation gives its own figure under this name")
    with at("solved"):
        check_call(solved.build(), "env", "controller", "summary")
        if hasattr(solved.func, "check"):
            solved.func.check(env)
        metric, episodes = solved.values.get("metric"), solved.values.get("episodes", EPISODES)
        if solved.func is metric_reaches and metric not in env.statistics.metrics:
            hint = suggest(str(metric), env.statistics.metrics, "metrics")
            raise InputError(f'metric: the task has none called "{metric}". {hint}')
        if not isinstance(episodes, int) or episodes < 1:
            raise InputError(f"episodes: must be a whole number above 0, not {episodes}")


def fresh_env(config: RunConfig, purpose: int = 1) -> Env:
    """With one row for each episode to judge by, and a seed for each `purpose` but training."""
    episodes = solved_of(config.task).values.get("episodes", EPISODES)
    device = config.sim_device if isinstance(config.task, SourceTask) else "cpu"
    return make(without_warp(config.task), episodes, device, config.seed + purpose * 1_000_003)


def controller_for(run: Run, env: Env) -> Controller:
    """The run's `policy.onnx`, which must take what `env` gives."""
    if not run.policy_file.is_file():
        raise InputError(f"{run.path} has no policy.onnx yet. Run: gaitway export {run.path}")
    controller = Controller(run.policy_file)
    shapes = {name: list(value.shape[1:]) for name, value in readings_of(env).items()}
    if shapes != controller.input_shapes:
        raise InputError(
            f"{run.policy_file} takes {controller.input_shapes}, "
            f"and the task in {run.config_file} gives {shapes}"
        )
    return controller


def evaluate(run: Run) -> dict[str, Any]:
    """Run `policy.onnx`. Gives "passed", "return", "length" and the task's own measurements."""
    config = run.config()
    with fresh_env(config) as env:
        controller = controller_for(run, env)
        summary = run_episodes(env, controller)
        verdict = solved_of(config.task).build()(env, controller, summary)
    if not isinstance(verdict, dict) or "passed" not in verdict:
        raise InputError(f'solved: must return a dict with the key "passed", not {verdict!r}')
    figures = {"return": summary.mean_return, "length": summary.mean_length} | summary.metrics
    passed = verdict.pop("passed")
    result: dict[str, Any] = {"passed": None if passed is None else bool(passed)}
    result["episodes"] = summary.episodes
    for name, value in (figures | verdict).items():
        value = value.item() if hasattr(value, "item") else value
        result[name] = None if isinstance(value, float) and not math.isfinite(value) else value
    return result


def judge(run: Run, seconds: dict[str, float] | None = None) -> dict[str, Any]:
    """`evaluate`, kept in the run with the details that its report shows.

    `seconds` are those of earlier stages, by name.
    """
    start = time.perf_counter()
    with recorded_walk() as walk:
        result = evaluate(run)
    seconds = (seconds or {}) | {"evaluation": time.perf_counter() - start}
    details = json.dumps({"seconds": seconds, "walk": walk}).encode()
    run.write(run.details_file, details, outdates=[run.report_file])
    run.write_json(run.eval_file, result)
    return result


def run_episodes(env: Env, controller: Controller) -> Summary:
    state = controller.initial_state(env.num_envs)

    def act() -> torch.Tensor:
        nonlocal state
        outputs = controller(readings_of(env), state)
        state = outputs["next_state"]
        return torch.from_numpy(outputs["action"])

    return first_episodes(env, act)


def first_episodes(env: Env, act: Callable[[], torch.Tensor]) -> Summary:
    """One episode in every row. Counting each as it ends would favour the short ones."""
    running = env.statistics.counted
    while running.any():
        _, _, terminated, truncated, _ = env.step(act())
        running &= ~(terminated | truncated)
    running.fill_(True)
    return env.statistics.pop()
