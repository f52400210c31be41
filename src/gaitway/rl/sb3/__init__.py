"""Stable-Baselines3 2.9: `pip install "gaitway[sb3]"`."""

from gaitway.rl.sb3.adapter import Sb3VecEnvWrapper
from gaitway.rl.sb3.config import process_sb3_cfg
from gaitway.rl.sb3.policies import AsymmetricPolicy, AsymmetricSACPolicy
from gaitway.rl.sb3.statistics import EpisodeStatisticsCallback

__all__ = [
    "AsymmetricPolicy",
    "AsymmetricSACPolicy",
    "EpisodeStatisticsCallback",
    "Sb3VecEnvWrapper",
    "process_sb3_cfg",
]
