"""Config files that name a task, or declare a whole one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gaitway.config import at, read_config
from gaitway.config.values import coerce, expand_path
from gaitway.errors import InputError
from gaitway.tasks.sourced import full_name, is_sourced

FORMAT = 1
"""Of saved configs and of checkpoints."""
DECLARED = "declared"
"""The name of a task that its settings declare from nothing."""


@dataclass(frozen=True)
class TaskFile:
    task: str
    """The task that the settings change."""
    settings: dict[str, Any]
    is_saved: bool
    """A run's saved config lists every term that the run had."""


def is_config_file(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml", ".json"))


def read_task_file(file: Path, name: str | None = None) -> TaskFile:
    """`name` is the task that the file must be for, if that is known."""
    settings = read_config(file)
    with at(str(file), separator=": "):
        version, named = settings.pop("format", None), settings.pop("task", None)
        check_format(FORMAT if version is None else version)
        if named is not None:
            with at("task"):
                named = anchored(coerce(named, str), file.parent)
                if is_config_file(named):
                    raise InputError(
                        "cannot be another config. Give that as TASK, and this as --config"
                    )
    if name is not None and named not in (None, name):
        raise InputError(f'{file}: is for the task "{named}", and not for "{name}"')
    if not (name or named or any(str(key).partition(".")[0] == "robot" for key in settings)):
        raise InputError(
            f"{file}: name a task as `task`, or declare one, beginning with its `robot`"
        )
    agent = settings.get("agent")
    if version is not None and isinstance(agent, dict):
        # What a run that was saved without these settings had: flat images, and Adam.
        for key, implied in ("cnn", []), ("optimizer", "adam"):
            if f"agent.{key}" not in settings:
                agent.setdefault(key, implied)
    return TaskFile(name or named or DECLARED, settings, version is not None)


def check_format(version: Any) -> None:
    if version != FORMAT:
        raise InputError(f"format: is {version!r}, and this version of gaitway reads {FORMAT}")


def anchored(name: str, folder: Path) -> str:
    """`file.py:function` with an absolute path, so that the run opens from any folder."""
    if is_sourced(name := full_name(name)):
        return name
    source, _, function = name.rpartition(":")
    if not source.endswith(".py"):
        return name
    return f"{(folder / expand_path(source)).resolve()}:{function}"
