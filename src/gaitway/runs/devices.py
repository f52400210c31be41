"""Choosing the env's device and the learner's, by timing a few iterations on each."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace

import torch

from gaitway import ranks
from gaitway.graphs import EAGER_CALLS
from gaitway.runs.config import RunConfig
from gaitway.runs.memory import check_learner_fits
from gaitway.runs.sharing import check_shareable

Devices = tuple[str, str]
"""The env's and the learner's."""

_CPU, _MIXED, _GPU = ("cpu", "cpu"), ("cpu", "cuda"), ("cuda", "cuda")
_START_SECONDS = {_MIXED: 5.0, _GPU: 30.0}  # allowed for starting CUDA, and for compiling kernels
_GPU_SIMULATORS = ("isaaclab:", "mjlab:", "maniskill:")
_TRIAL_ITERATIONS = EAGER_CALLS + 2  # the last replays what the one before it captured
_TRIAL_SECONDS = 3.0
_LEAST_GAIN = 1.1  # less may be noise, and the CPU repeats a run bit for bit


def fastest(config: RunConfig, say: Callable[[str], None] = print) -> RunConfig:
    """`config` on the devices that train it soonest. With no GPU, nothing is tried."""

    def seconds_on(devices: Devices) -> float:
        outcome = trial(_on(config, devices), may_fail=devices != _CPU)
        found = outcome if isinstance(outcome, str) else f"{outcome:.3g} s an iteration"
        say(f"Tried the env on {devices[0]} and the learner on {devices[1]}: {found}")
        return math.inf if isinstance(outcome, str) else outcome

    if not all(ranks.gathered(torch.cuda.device_count() >= ranks.count_here())):
        return _on(config, _CPU)
    check_shareable(config)
    return _on(config, choose(config.name, config.agent.iterations, seconds_on))


def choose(task: str, iterations: int, seconds_on: Callable[[Devices], float]) -> Devices:
    """An arrangement is tried only if the run would outlast starting it."""
    if task.startswith(_GPU_SIMULATORS):  # made for it, and bound to a process's first device
        return _GPU
    if iterations <= 3 * _TRIAL_ITERATIONS:
        return _CPU
    best, least = _CPU, seconds_on(_CPU)
    for devices in [_MIXED] if task.startswith("gym:") else [_MIXED, _GPU]:
        if least * iterations > _START_SECONDS[devices]:
            seconds = seconds_on(devices)
            if seconds * _LEAST_GAIN < least:
                best, least = devices, seconds
    return best


def trial(config: RunConfig, may_fail: bool) -> float | str:
    """The seconds of the quickest of a few iterations, or why there can be none.

    All processes get the same answer.
    """
    with ExitStack() as stack:
        failure, times = "", list[float]()
        try:
            try:
                env = stack.enter_context(config.make_env())
            except Exception as error:  # on one machine alone, perhaps, so the others are told
                if not may_fail:
                    raise
                failure = _reason(error)
            if failure := max(ranks.gathered(failure)):
                return failure
            check_learner_fits(config, env)
            trainer = stack.enter_context(closing(config.make_trainer(env)))
            for done in range(1, _TRIAL_ITERATIONS + 1):
                start = time.perf_counter()
                trainer.train(done)
                times.append(max(ranks.gathered(time.perf_counter() - start)))
                # A GPU's first iterations compile and capture, so it gets them all.
                if trainer.device.type == "cpu" and sum(times) > _TRIAL_SECONDS:
                    break
        except Exception as error:  # a user's term may be written for the CPU alone
            if not may_fail or ranks.is_lost_contact(error):
                raise
            return _reason(error)
        return min(times)


def _on(config: RunConfig, devices: Devices) -> RunConfig:
    sim, rl = devices
    return replace(config, sim_device=sim, rl_device=None if rl == sim else rl, has_devices=True)


def _reason(error: Exception) -> str:
    return f"failed: {' '.join(str(error).split())[:200] or type(error).__name__}"
