"""Finding the rows whose numbers are no longer finite, and saying where it began."""

import logging
import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from gaitway.env.trail import Trail

logger = logging.getLogger("gaitway")

_MOST_CASES = 10  # to warn of in an env's life, and to keep until they are asked for


class Divergence(NamedTuple):
    row: int
    step: int
    """Counted from the making of the env."""
    cause: str
    """The first of the physics, the action and the terms to go wrong."""

    def __str__(self) -> str:
        return f"env {self.row} diverged on step {self.step}, in {self.cause}"


class DivergenceWatch:
    """A sum is finite only if all of its parts are, and costs far less than testing each."""

    def __init__(self, bad_start: Tensor) -> None:
        self._bad_start = bad_start  # NaN in the rows whose first observation was not finite
        self.latest = torch.zeros_like(bad_start, dtype=torch.int64)
        """The step on which each row last diverged, or 0."""
        self.trail: Trail | None = None
        """If one is set, the env adds each step to it."""
        self._cause = torch.zeros_like(self.latest)
        self._is_unnamed = torch.zeros_like(bad_start, dtype=torch.bool)
        self._nans = torch.full_like(bad_start, math.nan)
        self._causes: list[str] = []
        self._cases: list[Divergence] = []
        self._warnings = 0

    def find(self, values: Iterable[Tensor]) -> Tensor:
        """The mask of rows in which any of `values` is not finite."""
        total = sum(map(_row_sums, values), self._bad_start)
        return (total - total).bool()

    def hide_bad_starts(self, observations: list[Tensor]) -> None:
        """Zero what is not finite in first observations. Those rows end at their first step."""
        for value in observations:
            if not (value.is_cpu and math.isfinite(value.sum().item())):
                self._bad_start += _row_sums(value) * 0
                value.nan_to_num_(0, 0, 0)

    def note(self, diverged: Tensor, step: Tensor, suspects: Iterable[tuple[str, Tensor]]) -> None:
        """Keep, for each row, the first of `suspects` to be true or not finite in it.

        Off the CPU, rows are named only by `pop`, since looking at them would wait for the device.
        """
        self.latest.copy_(step.where(diverged, self.latest))
        if len(self._cases) == _MOST_CASES:
            return
        lines = {"the first observation": self._bad_start}
        for name, value in suspects:
            is_mask = not value.is_floating_point()
            lines[name] = self._nans.masked_fill(~value, 0) if is_mask else _row_sums(value)
        lines["values too large to add up"] = self._nans
        self._causes, sums = list(lines), torch.stack(list(lines.values()))
        first = (sums - sums).bool().byte().argmax(0)
        self._cause.copy_(first.where(diverged, self._cause))
        self._is_unnamed.logical_or_(diverged)
        if diverged.is_cpu:
            self._name()

    def pop(self) -> list[Divergence]:
        """Up to ten cases since the last call. Call it between steps: it waits for a GPU."""
        self._name()
        cases, self._cases = self._cases, []
        return cases

    def cause(self, row: int) -> str:
        """Of the row's latest divergence, if fewer than ten cases were waiting for `pop` then."""
        return self._causes[int(self._cause[row])]

    def _name(self) -> None:
        rows = self._is_unnamed.nonzero()[:, 0]
        rows = rows[self.latest[rows].argsort(stable=True)]
        for row in rows[: _MOST_CASES - len(self._cases)].tolist():
            case = Divergence(row, int(self.latest[row]), self.cause(row))
            self._cases.append(case)
            self._warnings += 1
            if self._warnings <= _MOST_CASES:
                rest = ". Later cases are only counted" if self._warnings == _MOST_CASES else ""
                logger.warning("%s, and was reset%s", case, rest)
        self._is_unnamed.zero_()


def _row_sums(value: Tensor) -> Tensor:
    return value if value.dim() == 1 else value.sum([*range(1, value.dim())])
