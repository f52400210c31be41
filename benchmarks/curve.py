"""One learner's walk test over the time of a run. `race.py` runs this in a fresh process."""

import time
from contextlib import closing

import torch

from gaitway.config import parse_assignments
from gaitway.env.devices import one_torch_thread
from gaitway.managers.controller import TaskController
from gaitway.runs import RunConfig
from gaitway.tasks.loading import make
from gaitway.tasks.walk_test import TRIALS, as_written, walk

SNAPSHOTS, BISECTIONS = 40, 2


class Unexported:
    """The module that an export writes, called as a `Controller` is. It saves seconds a point."""

    def __init__(self, env, policy):
        self._module = TaskController(env, policy)
        self.metadata = self._module.metadata() | {"control_dt": env.step_dt}

    def initial_state(self, rows):
        return torch.zeros(rows, self._module.state_size)

    def __call__(self, inputs, state):
        module = self._module
        with torch.no_grad(), one_torch_thread():
            outputs = module(*(inputs[name] for name in module.input_names), state)
        return dict(zip(["action", "next_state", *module.target_names], outputs, strict=True))


def snapshots_of(config, started, limit):
    """Policies, each with the seconds since the process started. Copying them is not counted."""
    snapshots, last = [], config.agent.iterations
    with config.make_env() as env, closing(config.make_trainer(env)) as trainer:
        while trainer.iteration < last:
            trainer.train(min(trainer.iteration + max(last // SNAPSHOTS, 1), last))
            now = time.time()
            snapshots.append((now - started, trainer.iteration, trainer.policy()))
            if now - started > limit:
                break
            started += time.time() - now
    return snapshots


def curve(settings, started, limit, points):
    """After the run, it judges `points` snapshots, and then narrows down the first pass."""
    config = RunConfig.of("velocity").changed(dict(parse_assignments(settings)))
    snapshots, judged = snapshots_of(config, started, limit), {}
    with make(config.task, TRIALS) as env:

        def judge(index):
            if index not in judged:
                seconds, iteration, policy = snapshots[index]
                controller = Unexported(env, policy)
                verdict = walk(as_written(env, controller.metadata), controller)
                judged[index] = {"seconds": seconds, "iteration": iteration} | verdict

        for point in range(1, points + 1):  # closer together at first, where most changes
            judge(round((len(snapshots) - 1) * (point / points) ** 1.5))
        for _ in range(BISECTIONS):
            if passes := [index for index in judged if judged[index]["passed"]]:
                before = max((index for index in judged if index < min(passes)), default=-1)
                judge((before + min(passes) + 1) // 2)
    return [judged[index] for index in sorted(judged)]
