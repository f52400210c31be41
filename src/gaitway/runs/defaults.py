"""What a run's settings would have been, had none been given."""

from typing import Any

from gaitway.config import Agent, apply, describe, flatten
from gaitway.env import Env
from gaitway.managers import Task
from gaitway.runs.config import RunConfig
from gaitway.tasks.files import DECLARED
from gaitway.tasks.loading import Declaration, load_task


def default_task(config: RunConfig) -> Declaration:
    """The task as it comes for this learner and this robot."""
    if config.name == DECLARED:  # it has no defaults but the learner's
        return apply(config.task, {"agent": Agent()})
    changes = {"library": config.library, "algo": config.algo}
    stock = RunConfig.of(config.name)
    if (robot := _robot_file(config.task)) != _robot_file(stock.task):
        changes["robot.file"] = robot
    return stock.changed(changes).task


def defaults_of(config: RunConfig, env: Env) -> dict[str, Any]:
    """Laid out as a saved config. What `config` leaves `env` to infer counts as a default."""
    task = default_task(config)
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
