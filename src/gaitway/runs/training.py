"""Training into a run folder, from the start or from its checkpoint."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from gaitway.env import Env, Summary
from gaitway.errors import InputError
from gaitway.managers import SceneEnv
from gaitway.rl import LIBRARIES, Trainer
from gaitway.rl.grpo import read_reference
from gaitway.runs.best import BestKeeper
from gaitway.runs.config import RunConfig
from gaitway.runs.evaluation import check_judgeable
from gaitway.runs.events import EventLog
from gaitway.runs.exporting import check_exportable
from gaitway.runs.folder import Run
from gaitway.signals import Interrupted, deferred_signals
from gaitway.tasks.loading import solved_of, with_inferred


@dataclass(frozen=True)
class Progress:
    """One finished iteration."""

    iteration: int
    iterations: int
    steps_per_second: float
    episodes: Summary


_POLICY_SETTING = re.compile(r"actions\..*|observations\.policy\..*\.(func|joints|scale|history)")

Watcher = Callable[[Progress], None]


def train(config: RunConfig, path: Path | str, watch: Watcher | None = None) -> Run:
    """Train into a new folder. Nothing is written until the whole config has proved usable."""
    Run.check_free(Path(path))
    with config.make_env() as env, closing(config.make_trainer(env)) as trainer:
        config = replace(config, task=with_inferred(config.task, env))
        config.check_reopens()
        _check_reference(config)
        check_exportable(env)
        if config.agent.eval_every and getattr(env, "is_exclusive", False):
            raise InputError(
                "agent.eval_every: must be null, as Isaac Lab allows one env at a time"
            )
        check_judgeable(env, solved_of(config.task))
        if isinstance(env, SceneEnv):
            for note in env.scene.robot.notes:
                logging.getLogger("gaitway").warning("%s: %s", env.scene.robot.file.name, note)
        if unused := getattr(config.task, "unused", ()):
            logging.getLogger("gaitway").warning(
                "These settings of the task's agent config are not used: %s", ", ".join(unused)
            )
        text = config.to_yaml(env)
        run = Run.create(Path(path), LIBRARIES[config.library].packages)
        with run.locked():
            run.write(run.config_file, text.encode())
            run.save_checkpoint(config, trainer.state_dict(), env.progress())
            _learn(run, config, env, trainer, watch)
    return run


def resume(
    run: Run,
    iterations: int | None = None,
    watch: Watcher | None = None,
    *,
    sim_device: str | None = None,
    rl_device: str | None = None,
) -> None:
    """Go on from the run's checkpoint, until `iterations` in all, or as many as it was to have."""
    changes = {"agent.iterations": iterations, "sim_device": sim_device, "rl_device": rl_device}
    changes = {path: value for path, value in changes.items() if value is not None}
    config = run.config().changed(changes)
    with (
        run.locked(),
        config.make_env() as env,
        closing(config.make_trainer(env, to_restore=True)) as trainer,
    ):
        checkpoint = run.load_checkpoint()
        run.restore(config, trainer, checkpoint)
        env.resume(checkpoint["env"])
        if iterations is not None and iterations < trainer.iteration:
            raise InputError(
                f"{run.path} has already had {trainer.iteration} iterations. "
                "The number to give is the total to reach"
            )
        if changes:
            run.write(run.config_file, config.to_yaml(env).encode())
        _learn(run, config, env, trainer, watch)


def _check_reference(config: RunConfig) -> None:
    """A policy's weights mean nothing with other inputs, or with other uses for its outputs."""
    if not (path := config.agent.grpo.reference):
        return
    theirs, ours = (
        [(key, value) for key, value in settings.items() if _POLICY_SETTING.fullmatch(key)]
        for settings in (read_reference(path)["settings"], config.fixed_settings())
    )
    pairs = [(key, value) for key, value in ours if key in dict(theirs)]
    for (key, value), here in zip(theirs, [*pairs, None], strict=False):
        if (key, value) != here:
            raise InputError(
                f"agent.grpo.reference: was trained with {key} at {value!r}. A reference needs "
                "the same actions and policy observations, in the same order"
            )


def _learn(run: Run, config: RunConfig, env: Env, trainer: Trainer, watch: Watcher | None) -> None:
    agent, best = config.agent, BestKeeper(run, config)
    saved_at = reported_at = time.perf_counter()

    def report(figures: dict[str, float]) -> None:
        nonlocal saved_at, reported_at
        now, episodes = time.perf_counter(), env.statistics.pop()
        rate, reported_at = trainer.samples / (now - reported_at), now
        figures |= {"time/steps_per_second": rate} | episodes.figures()
        for group, attribute in ("curriculum", "curriculum"), ("source", "logged"):
            for name, value in getattr(env, attribute, {}).items():
                mean = torch.as_tensor(value, dtype=torch.float32).mean()
                figures[f"{group}/{name}"] = mean.item()
        if evaluated := best.review(trainer, env):
            figures, reported_at = figures | evaluated, time.perf_counter()
        log.write(trainer.iteration, figures)
        if watch:
            watch(Progress(trainer.iteration, agent.iterations, rate, episodes))
        stopping = bool(signals)  # read once: a signal may come at any moment
        if stopping or trainer.iteration == agent.iterations or now - saved_at > agent.save_seconds:
            run.save_checkpoint(config, trainer.state_dict(), env.progress())
            saved_at = now
        if stopping:
            raise interruption()

    def interruption() -> Interrupted:
        return Interrupted(
            signals[0],
            f"Saved after iteration {trainer.iteration}. Go on with: gaitway resume {run.path}",
        )

    with (
        deferred_signals() as signals,
        closing(EventLog(run.events_folder, trainer.iteration + 1)) as log,
    ):
        trainer.train(agent.iterations, report)
    if signals:
        raise interruption()
