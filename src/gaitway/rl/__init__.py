"""Learners. Each knows only the `Env` contract, and sits behind `Trainer`.

The packages `rsl_rl`, `rl_games`, `sb3`, `skrl` and `torchrl` each need their library.
"""

from gaitway.rl.grpo import GRPO
from gaitway.rl.libraries import LIBRARIES, make_trainer
from gaitway.rl.policy import Policy
from gaitway.rl.ppo import PPO
from gaitway.rl.trainer import Trainer

__all__ = ["GRPO", "LIBRARIES", "PPO", "Policy", "Trainer", "make_trainer"]
