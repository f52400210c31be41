"""What a run's folder says of it. Only data is read, so none of the run's code runs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gaitway.config import read_config
from gaitway.errors import InputError
from gaitway.runs import Run, RunConfig
from gaitway.runs.events import read_history

MOST_POINTS = 240


class Record:
    def __init__(self, run: Run) -> None:
        run.check_exists()
        self.run, self.name = run, run.path.resolve().name
        saved = read_config(run.config_file)
        if not isinstance(saved.get("agent"), dict) or not saved.pop("format", None):
            raise InputError(f"{run.config_file} is not the saved config of a run")
        self.settings = saved | {
            x: saved.get(x, getattr(RunConfig, x)) for x in ("library", "algo")
        }
        self.learner = f"{self.settings['library']} {self.settings['algo']}"
        self.result, self.details = _read(run.eval_file), _read(run.details_file)
        self.defaults, self.versions = _read(run.defaults_file), _read(run.versions_file)
        self.history = history = read_history(run.events_folder)
        self.iterations = int(history.iterations.max(initial=0))
        self.along = {"steps": self._steps().cumsum(), "seconds": history.seconds.cumsum()}
        self.steps, self.seconds = (float(x.max(initial=0)) for x in self.along.values())

    @property
    def verdict(self) -> str:
        if not self.result:
            return "Not evaluated"
        passed = self.result.get("passed")
        return "No pass mark" if passed is None else "Passed" if passed else "Not passed"

    @property
    def measurements(self) -> dict[str, Any]:
        return {name: value for name, value in self.result.items() if name != "passed"}

    @property
    def trained_on(self) -> bool:
        """Whether training went on after the controller that has the verdict was exported."""
        file = self.run.policy_file
        return (
            bool(self.result)
            and file.is_file()
            and self.history.ended_at > file.stat().st_mtime + 1
        )

    def names(self, group: str) -> list[str]:
        """Of the figures whose tags begin with `group` and a slash."""
        prefix = f"{group}/"
        return [tag.removeprefix(prefix) for tag in self.history.figures if tag.startswith(prefix)]

    def column(self, tag: str) -> np.ndarray:
        return self.history.figures.get(tag, np.full(len(self.history.iterations), np.nan))

    def total(self, tag: str) -> float:
        return float(np.nansum(self.column(tag)))

    def curve(self, tag: str, along: str = "steps") -> tuple[np.ndarray, np.ndarray]:
        """Means over spans of iterations. Every episode counts alike, and an ending is a share."""
        group, values = tag.partition("/")[0], self.column(tag)
        is_by_episode = group in ("episode", "reward", "metric", "ending")
        weights = self.column("episode/count") if is_by_episode else np.ones(len(values))
        kept = np.isfinite(values) & (weights > 0)
        x, values, weights = self.along[along][kept], values[kept], weights[kept]
        # A share of a few episodes is mostly noise, so endings get longer spans.
        spans = MOST_POINTS // 8 if group == "ending" else MOST_POINTS
        span = np.arange(len(kept))[kept] * spans // max(len(kept), 1)
        amounts = 100 * values if group == "ending" else values * weights
        sizes, xs, ys = (np.bincount(span, part) for part in (weights, x * weights, amounts))
        return xs[sizes > 0] / sizes[sizes > 0], ys[sizes > 0] / sizes[sizes > 0]

    def _steps(self) -> np.ndarray:
        """In each iteration. Where an older log does not say, the settings do."""
        agent, logged = self.settings["agent"], self.column("time/steps")
        if self.settings["algo"] == "grpo":
            usual = self.column("episode/count") * self.column("episode/length")
        else:
            usual = agent.get("num_envs", 1) * agent.get("horizon", 1)
        return np.nan_to_num(np.where(np.isnan(logged), usual, logged))


ABSENT: Any = object()


def differences(trees: Sequence[Any], path: str = "") -> dict[str, list[Any]]:
    """By dotted path, each tree's value where they do not all agree. A term may be `ABSENT`."""
    branches = [{str(k): v for k, v in tree.items()} for tree in trees if isinstance(tree, dict)]
    if len(branches) < len(trees):
        return {} if all(tree == trees[0] for tree in trees) else {path[:-1]: list(trees)}
    found: dict[str, list[Any]] = {}
    for key in dict.fromkeys(key for branch in branches for key in branch):
        found |= differences([branch.get(key, ABSENT) for branch in branches], f"{path}{key}.")
    return found


def _read(file: Path) -> dict[str, Any]:
    if not file.is_file():
        return {}
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{file} is damaged. Delete it, and the report will do without") from None
