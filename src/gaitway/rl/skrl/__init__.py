"""skrl 2.1, on torch: `pip install "gaitway[skrl]"`."""

from gaitway.rl.skrl.adapter import SkrlVecEnvWrapper
from gaitway.rl.skrl.exact import ExactPPO, ExactRunner, ExactSAC

__all__ = ["ExactPPO", "ExactRunner", "ExactSAC", "SkrlVecEnvWrapper"]
