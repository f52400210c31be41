"""Finding the rows whose numbers are no longer finite, and saying where it began."""

import logging
import math
from collections.abc import Iterable

from torch import Tensor

logger = logging.getLogger("gaitway")

_MOST_WARNINGS = 10


class DivergenceWatch:
    """A sum is finite only if all of its parts are, and costs far less than testing each."""

    def __init__(self, bad_start: Tensor) -> None:
        self._bad_start = bad_start  # NaN in the rows whose first observation was not finite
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

    def warn(self, diverged: Tensor, step: Tensor, suspects: Iterable[tuple[str, Tensor]]) -> None:
        """Name each row, and the first of `suspects` to be true or not finite in it.

        Off the CPU, rows are only counted, since looking at them would wait for the device.
        """
        if not diverged.is_cpu or self._warnings == _MOST_WARNINGS:
            return
        faulty = {"the first observation": self._bad_start.isnan()}
        for name, value in suspects:
            faulty[name] = ~_row_sums(value).isfinite() if value.is_floating_point() else value
        for row in diverged.nonzero()[: _MOST_WARNINGS - self._warnings, 0].tolist():
            self._warnings += 1
            logger.warning(
                "env %d diverged on step %d, in %s, and was reset%s",
                row,
                int(step),
                next((name for name in faulty if faulty[name][row]), "values too large to add up"),
                ". Later cases are only counted" if self._warnings == _MOST_WARNINGS else "",
            )


def _row_sums(value: Tensor) -> Tensor:
    return value if value.dim() == 1 else value.sum([*range(1, value.dim())])
