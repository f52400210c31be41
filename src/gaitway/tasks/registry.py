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


_OURS = ("gaitway",)
_ALL = ("gaitway", "rsl_rl", "rl_games", "sb3", "skrl", "torchrl")
_TASKS = [
    ("cartpole", "Keep a pole upright by pushing its cart.", _ALL),
    ("cartpole-direct", "The same cart and pole, written by hand in torch.", _ALL),
    ("cartpole-camera", "Keep the pole upright from camera images alone.", _ALL),
    ("cartpole-camera-direct", "The same camera task, as a direct env.", _OURS),
    ("pendulum-multi-agent", "Two agents balance a double pendulum.", _ALL),
    ("ant", "Run forward, as in Gymnasium's Ant-v5.", _OURS),
    ("ant-direct", "The same ant, as a direct env.", _OURS),
    ("humanoid", "Run forward, as in Gymnasium's Humanoid-v5.", _OURS),
    ("humanoid-direct", "The same humanoid, as a direct env.", _OURS),
    ("velocity", "Walk at a commanded velocity, on any quadruped or biped.", _ALL),
    ("velocity-robust", "Walk and stand despite loads, ice, latency and shoves.", _OURS),
    ("velocity-rough", "Walk over slopes, stairs and bumps, with a height scan.", _OURS),
    ("reach", "Reach a point, with any arm.", _OURS),
    ("push-cube", "Push a cube to a goal, with any arm.", _OURS),
    ("reorient-cube", "Turn a cube in a four-fingered hand.", _OURS),
]
# Each is a function in a module of its own name.
BUILT_IN = {
    name: Entry("gaitway.tasks.{0}:{0}".format(name.replace("-", "_")), summary, tuned_for)
    for name, summary, tuned_for in _TASKS
}
_ENTRIES = dict(BUILT_IN)


def register(name: str) -> Callable[[Factory], Factory]:
    """Let `make(name)` find a function that returns a task, or a `DirectEnv` subclass."""

    def add(factory: Factory) -> Factory:
        if name in BUILT_IN:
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
