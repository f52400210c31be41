"""A task declared from terms, and the env that runs them."""

from gaitway.managers.actions import ActionTerm
from gaitway.managers.commands import Command
from gaitway.managers.drive_terms import DriveTerm, JointActionTerm
from gaitway.managers.env import TaskEnv
from gaitway.managers.observations import Remembered, sensed
from gaitway.managers.scene_env import SceneEnv
from gaitway.managers.task import DirectTask, Events, Interval, Metric, Observation, Reward, Task

__all__ = [
    "ActionTerm",
    "Command",
    "DirectTask",
    "DriveTerm",
    "Events",
    "Interval",
    "JointActionTerm",
    "Metric",
    "Observation",
    "Remembered",
    "Reward",
    "SceneEnv",
    "Task",
    "TaskEnv",
    "sensed",
]
