"""The run folder, and what is done with it: train, resume, export, evaluate."""

from gaitway.runs.config import RunConfig
from gaitway.runs.devices import fastest
from gaitway.runs.divergences import replay, rewind, saved_divergences
from gaitway.runs.evaluation import evaluate, judge
from gaitway.runs.exporting import export
from gaitway.runs.folder import Run
from gaitway.runs.launch import joined
from gaitway.runs.training import Progress, resume, train

__all__ = [
    "Progress",
    "Run",
    "RunConfig",
    "evaluate",
    "export",
    "fastest",
    "joined",
    "judge",
    "replay",
    "resume",
    "rewind",
    "saved_divergences",
    "train",
]
