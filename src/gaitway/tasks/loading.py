"""From a task's name to its declaration, and from that to an env."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import torch

from gaitway.config import Agent, Term, apply, at, find_function, suggest, validate
from gaitway.config.values import expand_path
from gaitway.env import DirectEnv, Env
from gaitway.errors import InputError
from gaitway.managers import DirectTask, Task, TaskEnv
from gaitway.sim import Robot
from gaitway.tasks.files import DECLARED, is_config_file, read_task_file
from gaitway.tasks.memory import check_envs_fit
from gaitway.tasks.registry import entries
from gaitway.tasks.sourced import SourceTask, bare_task, full_name, is_sourced, suited_task

Declaration: TypeAlias = Task | DirectTask

Node = TypeVar("Node")

_OF_A_RUN = ("seed", "sim_device", "rl_device", "library", "algo")


@dataclass(frozen=True)
class Layer:
    """Settings by dotted path, nested, or both, and the config file that they are from."""

    settings: Mapping[str, Any]
    file: Path | None = None
    is_saved: bool = False

    def onto(self, node: Node) -> Node:
        with at(str(self.file or ""), separator=": "):
            folder = self.file.parent if self.file else None
            settings = self.settings
            if isinstance(node, SourceTask):
                settings = node.with_env_paths(settings)
            return apply(node, settings, folder, exact=self.is_saved)

    def robot_file(self) -> Path | None:
        """The file that these settings give the robot. A saved config needs no defaults for it."""
        section = self.settings.get("robot")
        nested = section.get("file") if isinstance(section, Mapping) else None
        given = self.settings.get("robot.file", nested)
        if given is None or self.is_saved:
            return None
        holder = Layer({"robot.file": given}, self.file).onto(_declaration(DECLARED, None))
        return holder.robot["file"] if isinstance(holder, Task) else None


def make(
    task: str | Path | Declaration | Callable[..., Any],
    num_envs: int = 1,
    device: str | torch.device = "cpu",
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
) -> Env:
    """An env that is ready to step.

    `task` is a name, `module:function`, `file.py:function`, a YAML or JSON file, a task, a function
    that returns one, a `DirectEnv` subclass, or another simulator's, as `gym:CartPole-v1`.
    `overrides` change its settings by dotted path.
    """
    declared = load_task(task, Layer(overrides or {}))

    def build(count: int) -> Env:
        if isinstance(declared, Task):
            return TaskEnv(declared, count, device, seed)
        return declared.build(count, device, seed)

    # The other simulators take long to start, or allow one env in a process.
    is_light = not isinstance(declared, SourceTask) or declared.func.__module__.endswith(
        "gymnasium"
    )
    if is_light and isinstance(num_envs, int) and str(device) == "cpu":
        check_envs_fit(build, num_envs)
    return build(num_envs)


def load_task(
    task: str | Path | Declaration | Callable[..., Any],
    *layers: Layer,
    library: str = "gaitway",
    algo: str = "ppo",
) -> Declaration:
    """The checked declaration of `task`, with `layers` of settings applied in turn.

    A function whose `robot` is a path by default is given the file that the layers name, so that
    its defaults can suit that robot. One with a `learner` is given "LIBRARY/ALGO". Another
    simulator's task takes its defaults from the agent config that it has for `library` and `algo`.
    """
    if isinstance(task, Path) or (isinstance(task, str) and is_config_file(task)):
        file = expand_path(task)
        content = read_task_file(file)
        settings = {key: value for key, value in content.settings.items() if key not in _OF_A_RUN}
        return load_task(
            content.task,
            Layer(settings, file, content.is_saved),
            *layers,
            library=library,
            algo=algo,
        )
    declared: Declaration
    if isinstance(task, str) and is_sourced(name := full_name(task)):
        declared = suited_task(name, _layered(bare_task(name), layers), library, algo)
    else:
        robots = [robot for layer in layers if (robot := layer.robot_file())]
        declared = _declaration(task, robots[-1] if robots else None, f"{library}/{algo}")
    return _layered(declared, layers)


def _layered(node: Node, layers: Iterable[Layer]) -> Node:
    for layer in layers:
        node = layer.onto(node)
    return node


def _declaration(
    task: str | Declaration | Callable[..., Any], robot: Path | None, learner: str = ""
) -> Declaration:
    if isinstance(task, str) and task == DECLARED:
        return Task(robot=Term(Robot), actions={}, observations={})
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
        signature = inspect.signature(found)
        try:
            signature.bind()
        except TypeError as error:
            raise InputError(f"{task} must be callable with no arguments: {error}") from None
        default = getattr(signature.parameters.get("robot"), "default", None)
        given: dict[str, Any] = {"learner": learner} if "learner" in signature.parameters else {}
        found = found(**given | ({"robot": robot} if robot and isinstance(default, Path) else {}))
    if not isinstance(found, Task | DirectTask):
        raise InputError(f"{task} gave a {type(found).__name__}, and not a Task or a DirectTask")
    return validate(found)


def agent_of(task: Declaration) -> Agent:
    return task.agent if isinstance(task, Task) else task["agent"]


def solved_of(task: Declaration) -> Term:
    return task.solved if isinstance(task, Task) else task["solved"]


def with_inferred(task: Declaration, env: Env) -> Declaration:
    """`task` with what `env` worked out written in, so that it no longer depends on the rules."""
    return apply(task, getattr(env, "inferred", {}))
