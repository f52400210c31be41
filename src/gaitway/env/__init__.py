"""The contract that every env keeps, a base class that keeps it, and a checker."""

from gaitway.env.check import check_env
from gaitway.env.contract import Env, Observations, Step
from gaitway.env.direct import DirectEnv
from gaitway.env.statistics import Summary
from gaitway.env.symmetry import Mirror, Symmetry

__all__ = ["DirectEnv", "Env", "Mirror", "Observations", "Step", "Summary", "Symmetry", "check_env"]
