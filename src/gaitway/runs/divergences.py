"""Saving what leads to a divergence, replaying that, and stopping a run that is overrun."""

import io
import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gaitway import ranks
from gaitway.env import DirectEnv, Env, Summary
from gaitway.env.divergence import Divergence
from gaitway.env.trail import Trail
from gaitway.errors import GaitwayError, InputError
from gaitway.runs.config import RunConfig, without_warp
from gaitway.runs.folder import Run, read_saved
from gaitway.tasks.files import FORMAT
from gaitway.tasks.loading import make

_MOST_FILES = 5
_FEWEST_TO_STOP = 8  # or one mishap would be "most" of a single env


class DivergenceKeeper:
    """Follows an env that can save its state, one iteration at a time."""

    def __init__(self, run: Run, config: RunConfig, env: Env) -> None:
        self._run, self._seed = run, ranks.seed_of(config.seed)
        self._streak = 0
        """Cases since the last iteration in which at least half of the episodes ended soundly."""
        self._env = env if isinstance(env, DirectEnv) else None
        if self._env:
            self._env.divergences.trail = Trail(self._env.registered)

    def review(self, iteration: int, episodes: Summary) -> None:
        """`episodes` are those of all processes. Raises if most worlds diverge."""
        if (env := self._env) is None:
            return
        watch, count = env.divergences, episodes.endings["diverged"]
        trail, watch.trail = watch.trail, Trail(env.registered)
        cases = watch.pop()
        if episodes.episodes:
            self._streak = self._streak + count if 2 * count > episodes.episodes else 0
        if not count:
            return
        assert trail is not None
        if env.ran_out_of_room():  # which may end every world at once, and is mended
            watch.latest.zero_()
        since = max(int(env.steps) - max(env.max_episode_length, len(trail)), 0)
        own = [
            {"format": FORMAT, "seed": self._seed, "case": tuple(case)}
            | trail.leading_to(case.row, case.step)
            for case in cases[:1]
        ]
        counts, found = zip(*ranks.gathered((int((watch.latest > since).sum()), own)), strict=True)
        saved = next(each for some in found for each in some)
        case, worlds = Divergence(*saved["case"]), env.num_envs * len(counts)
        if 2 * sum(counts) > worlds and self._streak >= _FEWEST_TO_STOP:
            self._write("stop", saved)
            raise GaitwayError(
                f"most worlds diverge ({sum(counts)} of {worlds}), so training stopped in "
                f"iteration {iteration} and left the last checkpoint as it was. For one, {case}. "
                f"Replay that with: {self._run.command('replay')}"
            )
        if ranks.rank() == 0 and len(saved_divergences(self._run)) < _MOST_FILES:
            self._write(f"step-{case.step}-env-{case.row}", saved)
            logging.getLogger("gaitway").warning(
                "Saved how env %d got to step %d. Replay it with: %s",
                *(case.row, case.step, self._run.command("replay")),
            )

    def _write(self, name: str, saved: dict[str, Any]) -> None:
        if ranks.rank() == 0:
            content = io.BytesIO()
            torch.save(saved, content)
            self._run.write(self._run.divergences_folder / f"{name}.pt", content.getvalue())


def saved_divergences(run: Run) -> list[Path]:
    return sorted(run.divergences_folder.glob("*.pt"))


def rewind(run: Run, file: Path, device: str = "cpu") -> tuple[DirectEnv, Tensor, Divergence]:
    """An env one step before a saved divergence, the action of that step, and what it led to.

    The row that diverged keeps its index. The others are fresh, and get zero actions.
    """
    saved, config = read_saved(file, "Delete it"), run.config()
    case, rows = Divergence(*saved["case"]), config.agent.num_envs
    task = without_warp(config.task) if device == "cpu" else config.task
    env = make(task, rows, device, saved["seed"])
    try:
        if not isinstance(env, DirectEnv) or case.row >= rows:
            raise InputError(f"{file} is not of the env in {run.config_file}")
        own = {name: x.expand(rows, *x.shape) for name, x in saved["own"].items()}
        env.load_state_dict(saved["shared"] | own)
        env.reset(env_ids=torch.arange(rows) != case.row)
        for index, taken in enumerate(saved["actions"], 1):
            action = taken.new_zeros(rows, *taken.shape)
            action[case.row] = taken
            if index < len(saved["actions"]):
                env.step(action)
    except BaseException:
        env.close()
        raise
    return env, action, case


def replay(run: Run, file: Path, device: str = "cpu") -> tuple[Divergence, str | None]:
    """A saved divergence, and the cause that its row has when replayed. None if it is now sound."""
    env, action, case = rewind(run, file, device)
    with env:
        env.divergences.pop()
        env.step(action)
        is_again = int(env.divergences.latest[case.row]) == case.step
        return case, env.divergences.cause(case.row) if is_again else None
