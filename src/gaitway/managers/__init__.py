"""A task declared from terms, and the env that runs them."""

from gaitway.managers.actions import ActionTerm, JointActionTerm
from gaitway.managers.commands import Command
from gaitway.managers.env import TaskEnv
from gaitway.managers.observations import Remembered, sensed
from gaitway.managers.task import DirectTask, Events, Interval, Observation, Reward, Task

__all__ = [
    "ActionTerm",
    "Command",
    "DirectTask",
    "Events",
    "Interval",
    "JointActionTerm",
    "Observation",
    "Remembered",
    "Reward",
    "Task",
    "TaskEnv",
    "sensed",
]
