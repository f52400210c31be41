"""What a run's settings would have been, had none been given."""

from dataclasses import replace
from typing import Any

from gaitway.config import Agent, apply, describe, flatten
from gaitway.env import Env
from gaitway.managers import Task
from gaitway.runs.config import RunConfig, without_warp
from gaitway.tasks.files import DECLARED
from gaitway.tasks.loading import Declaration, load_task, make


def _default_task(config: RunConfig) -> Declaration:
    """The task as it comes for this learner and this robot."""
    if config.name == DECLARED:  # it has no defaults but the learner's
        return apply(config.task, {"agent": Agent()})
    changes = {"library": config.library, "algo": config.algo}
    stock = RunConfig.of(config.name)
    if (robot := _robot_file(config.task)) != _robot_file(stock.task):
        changes["robot.file"] = robot
    return stock.changed(changes).task


def present_defaults(saved: RunConfig) -> dict[str, Any]:
    """For a saved config, which does not say what was given and what was inferred."""
    config = replace(saved, task=_default_task(saved))
    if not isinstance(config.task, Task):
        return defaults_of(config, None)
    with make(without_warp(config.task)) as env:
        return defaults_of(config, env)


def defaults_of(config: RunConfig, env: Env | None) -> dict[str, Any]:
    """Laid out as a saved config. What `config` leaves `env` to infer counts as a default."""
    task = _default_task(config)
    given, default = flatten(config.task), flatten(task)
    inferred = {
        path: value
        for path, value in getattr(env, "inferred", {}).items()
        if path in default and default[path] == given.get(path)
    }
    settings = describe(apply(task, inferred))
    if isinstance(task, Task) and config.name != DECLARED:
        settings["robot"]["file"] = _robot_file(load_task(config.name))
    return settings


def _robot_file(task: Declaration) -> Any:
    return flatten(task).get("robot.file") if isinstance(task, Task) else None
