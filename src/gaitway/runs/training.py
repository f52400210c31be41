"""Training into a run folder, from the start or from its checkpoint."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from gaitway import ranks
from gaitway.env import Env, Summary
from gaitway.env.statistics import StepRewards
from gaitway.errors import InputError
from gaitway.managers import SceneEnv
from gaitway.rl import Trainer
from gaitway.rl.grpo import read_reference
from gaitway.runs import sharing
from gaitway.runs.best import BestKeeper
from gaitway.runs.config import RunConfig
from gaitway.runs.defaults import defaults_of
from gaitway.runs.divergences import DivergenceKeeper
from gaitway.runs.evaluation import check_judgeable
from gaitway.runs.events import EventLog
from gaitway.runs.exporting import check_exportable
from gaitway.runs.folder import Run, writing
from gaitway.runs.memory import check_learner_fits, explained_on_a_gpu
from gaitway.runs.robot import with_robot_found
from gaitway.signals import Interrupted, deferred_signals
from gaitway.tasks.loading import solved_of, with_inferred


@dataclass(frozen=True)
class Progress:
    """One finished iteration, of all processes."""

    iteration: int
    iterations: int
    steps_per_second: float
    episodes: Summary


_POLICY_SETTING = re.compile(r"actions\..*|observations\.policy\..*\.(func|joints|scale|history)")

Watcher = Callable[[Progress], None]


def train(config: RunConfig, path: Path | str, watch: Watcher | None = None) -> Run:
    """Train into a new folder. Nothing is written until the whole config has proved usable."""
    is_first, run = ranks.rank() == 0, Run(ranks.gathered(path)[0], trust=True)
    if is_first:
        Run.check_free(run.path)
    sharing.check_shareable(config)
    with _opened(config) as (env, trainer):
        given, config = config, replace(config, task=with_inferred(config.task, env))
        config.check_reopens()
        _check_reference(config)
        check_exportable(env)
        if config.agent.eval_every and getattr(env, "is_exclusive", False):
            raise InputError(
                "agent.eval_every: must be null, as Isaac Lab allows one env at a time"
            )
        check_judgeable(env, solved_of(config.task))
        if is_first and isinstance(env, SceneEnv):
            for note in env.scene.robot.notes:
                logging.getLogger("gaitway").warning("%s: %s", env.scene.robot.file.name, note)
        if is_first and (unused := getattr(config.task, "unused", ())):
            logging.getLogger("gaitway").warning(
                "These settings of the task's agent config are not used: %s", ", ".join(unused)
            )
        text, defaults = config.to_yaml(env), defaults_of(given, env)
        ranks.gathered(None)  # every process has got this far
        with ExitStack() as stack:
            if is_first:
                stack.enter_context(run.created(text))
                run.write_json(run.defaults_file, defaults)
                run.record_origins(config)
            sharing.save(run, config, trainer, env)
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
    saved = run.saved_config().changed(changes)
    config, has_begun = with_robot_found(saved, run.robot_folder), ranks.gathered(run.has_begun)[0]
    sharing.check_shareable(config)
    with (
        nullcontext() if ranks.rank() else run.locked(),
        _opened(config, to_restore=has_begun) as (env, trainer),
    ):
        if has_begun:
            sharing.restore(run, config, trainer, env)
        else:
            logging.getLogger("gaitway").warning(
                "%s was stopped before its first checkpoint, so it starts anew", run.path
            )
            if ranks.rank() == 0 and config is saved:
                run.record_origins(config)
            sharing.save(run, config, trainer, env)
        if iterations is not None and iterations < trainer.iteration:
            raise InputError(
                f"{run.path} has already had {trainer.iteration} iterations. "
                "The number to give is the total to reach"
            )
        if changes and ranks.rank() == 0:
            run.write(run.config_file, saved.to_yaml(env).encode())
        _learn(run, config, env, trainer, watch)


@contextmanager
def _opened(config: RunConfig, to_restore: bool = False) -> Iterator[tuple[Env, Trainer]]:
    with explained_on_a_gpu(), config.make_env() as env:
        check_learner_fits(config, env)
        with closing(config.make_trainer(env, to_restore)) as trainer:
            yield env, trainer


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
    agent, best, rewards = config.agent, BestKeeper(run, config), StepRewards(env.statistics)
    divergences = DivergenceKeeper(run, config, env)
    saved_at = reported_at = time.perf_counter()

    def report(figures: dict[str, float]) -> None:
        nonlocal saved_at, reported_at
        episodes = env.statistics.pop()
        figures |= rewards.figures(episodes, trainer.samples)
        for group, attribute in ("curriculum", "curriculum"), ("source", "logged"):
            for name, value in getattr(env, attribute, {}).items():
                mean = torch.as_tensor(value, dtype=torch.float32).mean()
                figures[f"{group}/{name}"] = mean.item()
        figures, episodes, samples = sharing.pooled(figures, episodes, trainer.samples)
        now = time.perf_counter()  # once the slowest process has finished
        rate, reported_at = samples / (now - reported_at), now
        figures |= {"time/steps": samples, "time/steps_per_second": rate} | episodes.figures()
        divergences.review(trainer.iteration, episodes)
        if evaluated := best.review(trainer, env):
            figures, reported_at = figures | evaluated, time.perf_counter()
        if log:
            with writing(run.events_folder):
                log.write(trainer.iteration, figures)
        if watch:
            watch(Progress(trainer.iteration, agent.iterations, rate, episodes))
        # Signals are read once, as one may come at any moment. Rank 0's clock decides for all.
        wishes = ranks.gathered((signals[:1], now - saved_at > agent.save_seconds))
        stops, is_due = [number for numbers, _ in wishes for number in numbers], wishes[0][1]
        if stops or is_due or trainer.iteration == agent.iterations:
            # The loss is from before an update's last step, which may be the one to overflow.
            if not all(x.isfinite().all() for x in trainer.policy().parameters()):
                raise trainer.divergence()
            sharing.save(run, config, trainer, env)
            saved_at = now
        if stops:
            raise interruption(stops[0])

    def interruption(number: int) -> Interrupted:
        return Interrupted(
            number,
            f"Saved after iteration {trainer.iteration}. Go on with: {run.command('resume')}",
        )

    # A scheduler may signal every process, and torchrun then passes its own signal on as well.
    with deferred_signals(repeats=ranks.count() > 1) as signals, ExitStack() as stack:
        with writing(run.events_folder):
            log = None if ranks.rank() else EventLog(run.events_folder, trainer.iteration + 1)
        if log:
            stack.callback(log.close)
        trainer.train(agent.iterations, report)
    if signals:
        raise interruption(signals[0])
