"""A countdown in each env, for commands and events that recur."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gaitway.errors import InputError
from gaitway.rows import put

if TYPE_CHECKING:
    from gaitway.managers.env import TaskEnv


class Timer:
    def __init__(self, env: "TaskEnv", seconds: tuple[float, float]) -> None:
        if not 0 < seconds[0] <= seconds[1] < math.inf:
            raise InputError(f"seconds: needs 0 < low <= high < infinity, unlike {list(seconds)}")
        self._random = env.random
        self._steps = [end / env.step_dt + 0.5 for end in seconds]  # the half rounds to nearest
        self._left = env.buffer("timer", dtype=torch.int64, lasting=True)
        self._one = torch.ones_like(self._left[0])  # a Python 1 would be converted on every call

    def restart(self, mask: Tensor) -> None:
        put(self._left, mask, self._random.uniform(self._steps[0], self._steps[1]))

    def tick(self) -> Tensor:
        """Count a step, and return the rows that are due. The caller restarts them."""
        return self._left.sub_(self._one) < self._one
