"""Opening a run's config as data: nothing that it names outside gaitway is imported or run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gaitway.config import at, find_function, flatten
from gaitway.config.trust import refusal, untrusted
from gaitway.errors import InputError
from gaitway.runs.config import RunConfig
from gaitway.tasks.files import read_task_file
from gaitway.tasks.sourced import SourceTask, is_sourced


def open_untrusted(file: Path) -> RunConfig:
    """A task that is installed or registered may be named, and keeps the terms that it declares."""
    content = read_task_file(file)
    name = content.task
    with at(str(file), separator=": "):
        if not content.is_saved:
            raise InputError("format: is missing, so this is not a run's saved config")
        with at("task"), untrusted():
            if is_sourced(name) and name.count(":") > 1:
                raise refusal(name)
            if ":" in name and not is_sourced(name):
                find_function(name)
    stock = RunConfig.of(name)
    with untrusted():
        config = stock.with_file(file, content)
    known = set(_passed_on(stock))
    for path, text in _passed_on(config):
        # Libraries take such text for a module's name, a lambda, or a file to unpickle.
        if (path, text) not in known and set(text) & set(".:/\\"):
            with at(str(file), separator=": "), at(path):
                raise refusal(text)
    return config


def _passed_on(config: RunConfig) -> Iterator[tuple[str, str]]:
    """The text that goes unread to another library or simulator. gaitway parses SB3's itself."""
    for library in "rsl_rl", "rl_games", "skrl", "torchrl":
        yield from _texts(getattr(config.agent, library), f"agent.{library}")
    if isinstance(config.task, SourceTask):
        for path, value in flatten(config.task).items():
            if path.partition(".")[0] not in ("func", "agent", "solved"):
                yield from _texts(value, path)


def _texts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, f"{path}.{key}")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, path)
