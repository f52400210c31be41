"""The contract that every env keeps, base classes that keep it, and a checker."""

from gaitway.env.check import check_env
from gaitway.env.contract import Env, Observations, Step
from gaitway.env.direct import DirectEnv
from gaitway.env.foreign import as_env
from gaitway.env.multi_agent import MultiAgentEnv
from gaitway.env.per_agent import PerAgentEnv
from gaitway.env.statistics import Summary
from gaitway.env.symmetry import Mirror, Symmetry

__all__ = [
    "DirectEnv",
    "Env",
    "Mirror",
    "MultiAgentEnv",
    "Observations",
    "PerAgentEnv",
    "Step",
    "Summary",
    "Symmetry",
    "as_env",
    "check_env",
]
