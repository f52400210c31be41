"""Learners. Each knows only the `Env` contract, and sits behind `Trainer`."""

from gaitway.rl.ppo import PPO
from gaitway.rl.trainer import Trainer

__all__ = ["PPO", "Trainer"]
