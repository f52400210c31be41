"""skrl 2.1, on torch: `pip install "gaitway[skrl]"`."""

from gaitway.rl.skrl.adapter import SkrlMultiAgentWrapper, SkrlVecEnvWrapper
from gaitway.rl.skrl.exact import ExactIPPO, ExactMAPPO, ExactPPO, ExactRunner, ExactSAC

__all__ = [
    "ExactIPPO",
    "ExactMAPPO",
    "ExactPPO",
    "ExactRunner",
    "ExactSAC",
    "SkrlMultiAgentWrapper",
    "SkrlVecEnvWrapper",
]
