"""Random numbers in which no row depends on another."""

import hashlib
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaitway.rows import as_array

_STEP = 6364136223846793005  # Knuth's multiplier for a 64-bit linear congruential generator
_MIX = 0x7FEB352D  # odd, with well-mixed bits
_UNIT = 2.0**-31


class RowRandom:
    """Draws that are a hash of each row's key, the current stream and the place in that stream.

    A row's key moves on when that row steps or resets, and never when numbers are drawn. So
    reading twice gives the same noise, one term's draws do not shift another's, and the whole
    generator is one integer per row, which is saved and copied with the rest of the row.
    """

    def __init__(self, key: Tensor) -> None:
        self._device = key.device
        self._key = as_array(key)
        self._high_words = as_array(key.view(torch.int32)[1::2])
        self._row_offsets = self._words("rows", len(key), "<i8")
        self._salts: dict[tuple[str, int, int], Any] = {}
        self.begin("")

    def _words(self, name: str, count: int, dtype: str) -> Any:
        """`count` odd integers that follow from `name` alone."""
        digest = hashlib.shake_128(name.encode()).digest(np.dtype(dtype).itemsize * count)
        return as_array(torch.from_numpy(np.frombuffer(digest, dtype) | 1).to(self._device))

    def seed(self, seed: int, mask: Tensor) -> None:
        words = self._words(f"seed {seed}", len(mask), "<i8")
        self._key += (words - self._key) * as_array(mask)

    def next_step(self) -> None:
        self._key *= _STEP
        self._key += 1

    def next_episode(self, mask: Tensor) -> None:
        """The offset differs by row, so rows that were copied from one another part here."""
        self._key += (self._key * (_STEP - 1) + self._row_offsets) * as_array(mask)

    def begin(self, stream: str) -> None:
        """Go to the start of `stream`. The env calls this before each hook and term."""
        self.stream, self._draws = stream, 0

    def uniform(self, low: float | Tensor, high: float | Tensor, *shape: int) -> Tensor:
        """Uniform between `low` and `high`. Shape (num_envs, *shape)."""
        width = math.prod(shape)
        place = self.stream, self._draws, width
        self._draws += 1
        if place not in self._salts:
            self._salts[place] = self._words(repr(place[:2]), width, "<i4")[:, None]
        bits = self._salts[place] * self._high_words  # rows are the fastest axis, as in buffers
        bits ^= bits >> 16
        bits *= _MIX
        drawn = bits.float() if isinstance(bits, Tensor) else bits.astype(np.float32)
        drawn = drawn.T.reshape(-1, *shape)
        start, end = (as_array(x) if isinstance(x, Tensor) else x for x in (low, high))
        drawn *= (end - start) * (_UNIT / 2)
        drawn += (end + start) / 2
        return drawn if isinstance(drawn, Tensor) else torch.from_numpy(drawn)

    def normal(self, *shape: int) -> Tensor:
        """Mean 0, deviation 1. Shape (num_envs, *shape)."""
        edge = 1 - 2.0**-23  # keeps the tails finite
        return self.uniform(-edge, edge, *shape).erfinv_().mul_(math.sqrt(2))
