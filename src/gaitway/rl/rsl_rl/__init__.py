"""RSL-RL 5.4 to 6.1: `pip install "gaitway[rsl-rl]"`."""

from gaitway.rl.rsl_rl.adapter import RslRlVecEnvWrapper
from gaitway.rl.rsl_rl.exact import ExactPPO

__all__ = ["ExactPPO", "RslRlVecEnvWrapper"]
