"""Tasks by name. Listing them imports none, so it is instant."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, TypeVar

from gaitway.errors import InputError

Factory = TypeVar("Factory", bound=Callable[..., Any])

ENTRY_POINT_GROUP = "gaitway.tasks"


@dataclass(frozen=True)
class Entry:
    source: str | Callable[..., Any]
    """The function that returns the task, or its name as `module:function`."""
    summary: str
    tuned_for: tuple[str, ...] = ()


_ALL = ("gaitway", "rsl_rl", "rl_games", "sb3", "skrl", "torchrl")
_ENTRIES = {
    "cartpole": Entry(
        "gaitway.tasks.cartpole:cartpole", "Keep a pole upright by pushing its cart.", _ALL
    ),
    "cartpole-direct": Entry(
        "gaitway.tasks.cartpole_direct:cartpole_direct",
        "The same cart and pole, written by hand in torch.",
        _ALL,
    ),
    "velocity": Entry(
        "gaitway.tasks.velocity:velocity",
        "Walk at a commanded velocity, on any quadruped.",
        _ALL,
    ),
    "reach": Entry("gaitway.tasks.reach:reach", "Reach a point, with any arm.", ("gaitway",)),
    "push-cube": Entry(
        "gaitway.tasks.push_cube:push_cube", "Push a cube to a goal, with any arm.", ("gaitway",)
    ),
    "reorient-cube": Entry(
        "gaitway.tasks.reorient_cube:reorient_cube",
        "Turn a cube in a four-fingered hand.",
        ("gaitway",),
    ),
}


def register(name: str) -> Callable[[Factory], Factory]:
    """Let `make(name)` find a function that returns a task, or a `DirectEnv` subclass."""

    def add(factory: Factory) -> Factory:
        if name in _ENTRIES and isinstance(_ENTRIES[name].source, str):
            raise InputError(f'"{name}" is the name of a built-in task')
        _ENTRIES[name] = Entry(factory, (factory.__doc__ or "").strip().partition("\n")[0])
        return factory

    return add


def entries() -> dict[str, Entry]:
    """The built-in and registered tasks, and those of installed packages."""
    found = dict(_ENTRIES)
    for point in entry_points(group=ENTRY_POINT_GROUP):
        found.setdefault(point.name, Entry(point.value, f"From {point.module}."))
    return found
