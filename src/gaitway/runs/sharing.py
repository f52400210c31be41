"""What the processes of a run have in common: its settings, its figures and its checkpoint."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from gaitway import ranks
from gaitway.env import Env, Summary
from gaitway.errors import InputError
from gaitway.rl import Trainer
from gaitway.runs.config import RunConfig
from gaitway.runs.folder import Run

_OWN = ("generator", "states")  # of gaitway's learners' state, what no other process can use


def check_shareable(config: RunConfig) -> None:
    """Refuse what would leave the processes waiting for each other, or on one GPU."""
    if ranks.count() == 1:
        return
    devices = {"sim_device": config.sim_device, "rl_device": config.rl_device}
    here, gpus = ranks.count_here(), torch.cuda.device_count()
    for name, device in devices.items():
        if here > 1 and str(device).startswith("cuda:"):
            raise InputError(f'{name}: give "cuda", and each process takes the GPU of its rank')
        if device == "cuda" and 0 < gpus < here:
            raise InputError(f"{name}: {here} processes need a GPU each, and there are {gpus} here")
    learner = (config.rl_device or config.sim_device).partition(":")[0]
    lengths = {f"agent.{x}": getattr(config.agent, x) for x in ("iterations", "eval_every")}
    check_same({"rl_device": learner, "seed": config.seed} | lengths | config.fixed_settings())


def check_same(values: Mapping[str, Any]) -> None:
    first, *others = ranks.gathered(values)
    for rank, theirs in enumerate(others, 1):
        for name in {**first, **theirs}:
            if first.get(name) != theirs.get(name):
                raise InputError(
                    f"{name}: is {first.get(name)!r} in rank 0 and {theirs.get(name)!r} in rank "
                    f"{rank}. Every machine needs the same command and the same files"
                )


def pooled(
    figures: dict[str, float], episodes: Summary, samples: int
) -> tuple[dict[str, float], Summary, int]:
    """An iteration of all processes: each figure's mean, all episodes, and all env steps."""
    if ranks.count() == 1:
        return figures, episodes, samples
    each, summaries, counts = zip(*ranks.gathered((figures, episodes, samples)), strict=True)
    tags = dict.fromkeys(tag for own in each for tag in own)
    means = {tag: fmean(own[tag] for own in each if tag in own) for tag in tags}
    return means, merged(summaries), sum(counts)


def merged(summaries: Sequence[Summary]) -> Summary:
    """Every episode counts alike, whichever process it was in."""
    first, some = summaries[0], [summary for summary in summaries if summary.episodes]
    weights = [summary.episodes for summary in some]

    def mean(values: list[float]) -> float:
        return fmean(values, weights) if some else math.nan

    return Summary(
        episodes=sum(weights),
        mean_return=mean([s.mean_return for s in some]),
        mean_length=mean([s.mean_length for s in some]),
        rewards={name: mean([s.rewards[name] for s in some]) for name in first.rewards},
        metrics={name: mean([s.metrics[name] for s in some]) for name in first.metrics},
        endings={name: sum(s.endings[name] for s in summaries) for name in first.endings},
    )


def save(
    run: Run, config: RunConfig, trainer: Trainer, env: Env, score: float | None = None
) -> None:
    """Rank 0 writes its own state, and what each other process has that differs from it."""
    learner, progress = trainer.state_dict(), env.progress()
    states = ranks.collected((learner, progress))
    if ranks.rank() == 0:
        others = [
            {"learner": {k: x for k, x in own.items() if not _same(x, learner[k])}, "env": world}
            for own, world in states[1:]
        ]
        run.save_checkpoint(config, learner, progress, score, others)
    ranks.gathered(None)  # so that none says that it is saved before it is


def restore(run: Run, config: RunConfig, trainer: Trainer, env: Env) -> None:
    """Each process goes on from its own state. One that has none starts new episodes."""
    checkpoint, rank = run.load_checkpoint(), ranks.rank()
    check_same({"the checkpoint's iteration": checkpoint["learner"].get("iteration")})
    saved = [checkpoint, *checkpoint.get("others", [])]
    own, is_new = saved[rank % len(saved)], rank >= len(saved)
    learner = checkpoint["learner"] | own["learner"]
    if is_new:
        names = getattr(trainer, "own", _OWN)
        learner |= {name: x for name, x in trainer.state_dict().items() if name in names}
    run.restore(config, trainer, checkpoint | {"learner": learner})
    env.resume(own["env"])  # even if it is another's, for the curriculum that it has reached
    if is_new:
        env.reset(seed=ranks.seed_of(config.seed + trainer.iteration))


def _same(ours: Any, theirs: Any) -> bool:
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, Tensor):
        return torch.equal(ours.cpu(), theirs.cpu())
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(_same(x, theirs[k]) for k, x in ours.items())
    if isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    return ours == theirs
