"""The measurements of `gaitway bench`."""

import time
from contextlib import closing
from dataclasses import dataclass
from unittest.mock import patch

from gaitway import graphs
from gaitway.bench.parts import timed_env
from gaitway.bench.stepping import Bare, Stepper, stagger, take_turns
from gaitway.errors import InputError
from gaitway.runs import RunConfig
from gaitway.tasks.loading import make

POLICY, UPDATE = "policy", "update"
NEAR_THE_BEST = 0.9

_SIZES = 16, 64, 256, 1024, 4096, 16384, 65536


@dataclass(frozen=True)
class Report:
    """A rate is in control steps of one env per second."""

    task: str
    num_envs: int
    sim_device: str
    parts: dict[str, float]
    """Seconds of training for one step of all envs, dearest first."""
    training_rate: float
    stepping_rate: float
    limit: float | None
    """The rate of bare `Batch.step`, if the physics is that."""
    limit_by_threads: dict[int, float]
    rate_by_num_envs: dict[int, float]
    suited_threads: int | None
    suited_num_envs: int


def measure(config: RunConfig, seconds: float = 12.0) -> Report:
    """It takes about `seconds`, or as long as an iteration and a few steps need."""
    if not 0 < seconds <= 3600:
        raise InputError(f"seconds: must be above 0 and at most 3600, not {seconds}")
    rows, parts = config.agent.num_envs, training_parts(config, 0.3 * seconds)
    with config.make_env() as env:
        stepper = Stepper(env, 0.05 * seconds)
        counts = _thread_counts(stepper.batch.nthread) if stepper.batch else []
        times = take_turns([stepper, *(Bare(stepper, x) for x in counts)], 0.2 * seconds)
        del stepper
    rate, *limits = (rows / step for step in times)
    by_threads = dict(zip(counts, limits, strict=True))
    by_size = _rates_by_size(config, rate, 0.45 * seconds)
    return Report(
        task=config.name,
        num_envs=rows,
        sim_device=config.sim_device,
        parts=parts,
        training_rate=rows / sum(parts.values()),
        stepping_rate=rate,
        limit=limits[-1] if limits else None,
        limit_by_threads=by_threads,
        rate_by_num_envs=by_size,
        suited_threads=suited(by_threads) if limits else None,
        suited_num_envs=suited(by_size),
    )


def suited(rates: dict[int, float]) -> int:
    """The smallest number that comes near the best rate."""
    return min(x for x, rate in rates.items() if rate >= NEAR_THE_BEST * max(rates.values()))


def training_parts(config: RunConfig, seconds: float) -> dict[str, float]:
    """Seconds for one step of all envs, by part, in the first iterations of a run."""
    with patch.dict(graphs.DEVICES, clear=True):  # a graph's replay would run no timer
        env, watch = timed_env(config)
        with env, closing(config.make_trainer(env)) as trainer:
            stagger(env)
            end, rounds = time.perf_counter() + seconds, list[tuple[float, dict[str, float]]]()

            def note(figures: dict[str, float]) -> None:
                policy = max(figures["time/collect"] - sum(watch.seconds.values()), 0)
                spent = {**watch.seconds, POLICY: policy, UPDATE: figures["time/update"]}
                rounds.append((trainer.samples / env.num_envs, spent))

            while not rounds or time.perf_counter() < end:
                watch.seconds.clear()
                trainer.train(trainer.iteration + 1, note)
    kept = rounds[1:] or rounds  # the first sets things up
    steps, parts = sum(count for count, _ in kept), dict[str, float]()
    for _, spent in kept:
        for name, value in spent.items():
            parts[name] = parts.get(name, 0) + value / steps
    return dict(sorted(parts.items(), key=lambda part: -part[1]))


def _thread_counts(most: int) -> list[int]:
    """Halving from `most`. Far fewer threads would take most of the time, and cannot suit."""
    return sorted({max(most >> halvings, 1) for halvings in range(4)})


def _rates_by_size(config: RunConfig, own_rate: float, seconds: float) -> dict[int, float]:
    """From the config's own size: up while the rate grows, then down while it holds."""
    own, end = config.agent.num_envs, time.perf_counter() + seconds
    rates = {own: own_rate}

    def add(size: int) -> float:
        with make(config.task, size, config.sim_device, config.seed) as env:
            rates[size] = size / take_turns([Stepper(env, seconds / 10)], seconds / 15)[0]
        return rates[size]

    for size in (size for size in _SIZES if size >= 2 * own):
        best = max(rates.values())
        if len(rates) > 1 and time.perf_counter() + 4 * size / best > end:
            break
        try:
            if add(size) * NEAR_THE_BEST < best:
                break
        except InputError:  # too many for the task, as a camera's pixels can be
            break
    for size in (size for size in reversed(_SIZES) if 2 * size <= own):
        if suited(rates) > min(rates) or time.perf_counter() > end:
            break
        add(size)
    return dict(sorted(rates.items()))
