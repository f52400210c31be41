"""Recognising another simulator's env. Its source is found by name, and imported only then."""

from importlib import import_module
from types import ModuleType
from typing import Any

from gaitway.env.contract import Env
from gaitway.errors import InputError

SOURCES = {"isaaclab": "isaaclab", "mjlab": "mjlab", "maniskill": "maniskill", "gym": "gymnasium"}
"""Each source's module, by the prefix of its tasks' names."""

# In the order tried: Isaac Lab's and ManiSkill's envs are Gymnasium's too.
_PACKAGES = {
    "isaaclab": "isaaclab",
    "isaaclab_experimental": "isaaclab",
    "mjlab": "mjlab",
    "mani_skill": "maniskill",
    "envpool": "gym",
    "gymnasium": "gym",
}


def source(prefix: str) -> ModuleType:
    try:
        return import_module(f"gaitway.sources.{SOURCES[prefix]}")
    except ModuleNotFoundError as error:
        raise InputError(f"{prefix}: tasks need {error.name}, which is not installed") from None


def as_env(env: Any) -> Env:
    """An env of Isaac Lab, mjlab, ManiSkill, Gymnasium or EnvPool as an `Env`, freshly reset.

    Anything else is returned as it is.
    """
    if isinstance(env, Env):
        return env
    kinds = type(getattr(env, "unwrapped", env)).__mro__
    packages = {kind.__module__.partition(".")[0] for kind in kinds}
    prefix = next((_PACKAGES[name] for name in _PACKAGES if name in packages), None)
    return env if prefix is None else source(prefix).wrap(env)
