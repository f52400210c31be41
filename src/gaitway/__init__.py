"""Batched robot-learning environments, a fast PPO, and a one-file ONNX controller."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gaitway import terms as terms
    from gaitway.config import Agent as Agent
    from gaitway.config import Term as Term
    from gaitway.env import DirectEnv as DirectEnv
    from gaitway.env import Env as Env
    from gaitway.env import MultiAgentEnv as MultiAgentEnv
    from gaitway.env import PerAgentEnv as PerAgentEnv
    from gaitway.env import as_env as as_env
    from gaitway.env import check_env as check_env
    from gaitway.errors import ContractError as ContractError
    from gaitway.errors import GaitwayError as GaitwayError
    from gaitway.errors import InputError as InputError
    from gaitway.managers import DirectTask as DirectTask
    from gaitway.managers import Events as Events
    from gaitway.managers import Interval as Interval
    from gaitway.managers import Metric as Metric
    from gaitway.managers import Observation as Observation
    from gaitway.managers import Reward as Reward
    from gaitway.managers import SceneEnv as SceneEnv
    from gaitway.managers import Task as Task
    from gaitway.managers import TaskEnv as TaskEnv
    from gaitway.sim import ContactSensor as ContactSensor
    from gaitway.sim import Physics as Physics
    from gaitway.sim import Robot as Robot
    from gaitway.tasks.loading import make as make
    from gaitway.tasks.registry import register as register

# Names load on first use, so that `gaitway --help` does not wait for torch.
_EXPORTS = {
    "config": ["Agent", "Term"],
    "env": ["DirectEnv", "Env", "MultiAgentEnv", "PerAgentEnv", "as_env", "check_env"],
    "errors": ["ContractError", "GaitwayError", "InputError"],
    "managers": [
        "DirectTask",
        "Events",
        "SceneEnv",
        "Interval",
        "Metric",
        "Observation",
        "Reward",
        "Task",
        "TaskEnv",
    ],
    "sim": ["ContactSensor", "Physics", "Robot"],
    "tasks.loading": ["make"],
    "tasks.registry": ["register"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}


def __getattr__(name: str) -> Any:
    if name == "terms":
        return import_module("gaitway.terms")
    if name not in _HOMES:
        raise AttributeError(f"module 'gaitway' has no attribute {name!r}")
    return getattr(import_module(f"gaitway.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "terms"])
