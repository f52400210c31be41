"""Making small runs, and looking into their folders."""

import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gaitway.env.tree import leaves
from gaitway.runs import Run, RunConfig


def small(task="cartpole-direct", **overrides):
    return RunConfig.of(task).changed({"agent": {"num_envs": 8, "iterations": 2}} | overrides)


def assert_same_checkpoint(first, second):
    ours, theirs = (dict(leaves(Run(path).load_checkpoint())) for path in (first, second))
    assert ours.keys() == theirs.keys()
    assert [path for path in ours if not torch.equal(ours[path], theirs[path])] == []


def logged(run, tag):
    return [event.step for event in EventAccumulator(str(run / "events")).Reload().Scalars(tag)]


def scalars(folder, tag):
    return [event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]
