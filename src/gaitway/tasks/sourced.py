"""Tasks of other simulators, named as `SOURCE:ID`, or `SOURCE:MODULE:ID` to import one first."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

from gaitway.config import Agent, Term
from gaitway.env.foreign import SOURCES, source
from gaitway.errors import InputError
from gaitway.managers.task import DirectTask, metric_reaches, return_reaches
from gaitway.tasks.agent_configs import translate

_BARE = {"Isaac-": "isaaclab", "IsaacContrib-": "isaaclab", "Mjlab-": "mjlab"}
_SMALL = Agent(
    num_envs=32,
    horizon=64,
    iterations=300,
    hidden=(64, 64),
    epochs=8,
    gamma=0.98,
    lam=0.9,
    initial_std=0.6,
    target_kl=0.015,
    schedule="linear",
    eval_every=None,
)
"""For a task that has no agent config. Some simulators allow no second env to evaluate in."""


class SourceTask(DirectTask):
    """The keywords of a source's `make` are the settings. Other names are paths under `env`."""

    unused: tuple[str, ...] = ()
    """The settings of the task's own agent config that have no effect here."""

    def build(self, *args: Any) -> Any:
        return super().build()(*args)

    def with_env_paths(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        own = {"func", *self.settings}
        return {
            key if str(key).partition(".")[0] in own else f"env.{key}": value
            for key, value in settings.items()
        }


def full_name(name: str) -> str:
    """With the source's prefix, which Isaac Lab's and mjlab's own ids can do without."""
    return next(
        (f"{x}:{name}" for start, x in _BARE.items() if name.startswith(start) and ":" not in name),
        name,
    )


def is_sourced(name: Any) -> bool:
    return isinstance(name, str) and ":" in name and name.partition(":")[0] in SOURCES


def bare_task(name: str) -> SourceTask:
    prefix, _, rest = name.partition(":")
    module, _, id = rest.rpartition(":")
    make = source(prefix).make
    try:
        if module:
            import_module(module)
    except (ModuleNotFoundError, TypeError) as error:
        raise InputError(f'cannot import "{module}": {error}') from None
    solved = Term(metric_reaches, least=0.9, episodes=64) if prefix == "maniskill" else None
    return SourceTask(make, id=id, agent=_SMALL, solved=solved or Term(return_reaches))


def suited_task(name: str, given: SourceTask, library: str, algo: str) -> SourceTask:
    """The task with its own agent config as the defaults. `given` has the user's presets."""
    task = bare_task(name)
    settings = {key: given[key] for key in given.settings}
    own = source(name.partition(":")[0]).registered(library=library, algo=algo, **settings)
    if own.least_return is not None:
        task = task.replace(solved=Term(return_reaches, least=float(own.least_return)))
    agent = replace(_SMALL, num_envs=own.num_envs or (256 if own.library else _SMALL.num_envs))
    if own.library is None:
        return task.replace(agent=agent)
    is_for_it = own.library == library and algo != "sac"
    agent = replace(agent, schedule="constant")
    found = translate(own.library, own.config, agent, with_native=is_for_it)
    task = task.replace(agent=found.agent, **found.of_task)
    task.unused = found.unused
    return task
