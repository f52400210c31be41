"""Settings that are ranges to draw from."""

import math

from torch import Tensor

from gaitway.errors import InputError
from gaitway.managers import TaskEnv
from gaitway.managers.task import Range


def bounds(env: TaskEnv, **ranges: Range) -> tuple[Tensor, Tensor]:
    """The low ends and the high ends of named ranges."""
    for name, (low, high) in ranges.items():
        if not -math.inf < low <= high < math.inf:
            raise InputError(
                f"{name}: a range is finite and goes from low to high: [{low}, {high}]"
            )
    lows, highs = zip(*ranges.values(), strict=True)
    return env.tensor(lows), env.tensor(highs)
