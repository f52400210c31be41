"""From a task's name to its declaration, and from that to an env."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import torch

from gaitway.config import Agent, Term, apply, at, find_function, suggest, validate
from gaitway.config.values import expand_path
from gaitway.env import DirectEnv
from gaitway.errors import InputError
from gaitway.managers import DirectTask, Task, TaskEnv
from gaitway.sim import Robot
from gaitway.tasks.files import DECLARED, is_config_file, read_task_file
from gaitway.tasks.registry import entries

Declaration: TypeAlias = Task | DirectTask

_OF_A_RUN = ("seed", "sim_device", "rl_device", "library", "algo")


def make(
    task: str | Path | Declaration | Callable[..., Any],
    num_envs: int = 1,
    device: str | torch.device = "cpu",
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
) -> DirectEnv:
    """An env that is ready to step.

    `task` is a name, `module:function`, `file.py:function`, a YAML or JSON file, a task, a function
    that returns one, or a `DirectEnv` subclass.
    `overrides` change its settings by dotted path.
    """
    declared = apply(load_task(task), overrides or {})
    if isinstance(declared, Task):
        return TaskEnv(declared, num_envs, device, seed)
    return declared.build(num_envs, device, seed)


def load_task(task: str | Path | Declaration | Callable[..., Any]) -> Declaration:
    """The checked declaration of `task`."""
    if isinstance(task, Path) or (isinstance(task, str) and is_config_file(task)):
        file = expand_path(task)
        content = read_task_file(file)
        settings = {key: value for key, value in content.settings.items() if key not in _OF_A_RUN}
        with at(str(file), separator=": "):
            return apply(base_of(content.task), settings, file.parent, exact=content.is_saved)
    found: Any = task
    if isinstance(task, str) and ":" not in task:
        known = entries()
        if task not in known:
            raise InputError(f'there is no task "{task}". {suggest(task, known, "tasks")}')
        found = known[task].source
    if isinstance(found, str):
        found = find_function(found)
    if inspect.isclass(found) and issubclass(found, DirectEnv):
        found = DirectTask(found)
    elif callable(found):
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            raise InputError(f"{task} must be callable with no arguments: {error}") from None
        found = found()
    if not isinstance(found, Task | DirectTask):
        raise InputError(f"{task} gave a {type(found).__name__}, and not a Task or a DirectTask")
    return validate(found)


def base_of(name: str) -> Declaration:
    """What a config file's settings are applied to."""
    return (
        Task(robot=Term(Robot), actions={}, observations={})
        if name == DECLARED
        else load_task(name)
    )


def agent_of(task: Declaration) -> Agent:
    return task.agent if isinstance(task, Task) else task["agent"]


def solved_of(task: Declaration) -> Term:
    return task.solved if isinstance(task, Task) else task["solved"]


def with_inferred(task: Declaration, env: DirectEnv) -> Declaration:
    """`task` with what `env` worked out written in, so that it no longer depends on the rules."""
    return apply(task, getattr(env, "inferred", {}))
