"""Random numbers in which no row depends on another."""

import hashlib
import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from gaitway.rows import put

# Knuth's 64-bit linear congruential multiplier, and an odd constant with well-mixed bits.
_STEP = torch.tensor(6364136223846793005)
_MIX = torch.tensor(-5840758589994634535)
_HALF_WORD = torch.tensor(32)
_ONE = torch.tensor(1)


def _words(name: str, count: int, device: torch.device) -> Tensor:
    """`count` odd 64-bit integers that follow from `name` alone."""
    digest = hashlib.shake_128(name.encode()).digest(8 * count)
    return torch.from_numpy(np.frombuffer(digest, "<i8") | 1).to(device)


@lru_cache(maxsize=4096)
def _salts(stream: str, draw: int, width: int, device: torch.device) -> Tensor:
    return _words(f"{stream}/{draw}", width, device)[:, None]


class RowRandom:
    """Draws that are a hash of each row's key, the current stream and the place in that stream.

    A row's key moves on when that row steps or resets, and never when numbers are drawn. So
    reading twice gives the same noise, one term's draws do not shift another's, and the whole
    generator is one integer per row, which is saved and copied with the rest of the row.
    """

    def __init__(self, key: Tensor) -> None:
        self._key = key
        self._row_offsets = _words("rows", len(key), key.device)
        self.begin("")

    def seed(self, seed: int, mask: Tensor) -> None:
        put(self._key, mask, _words(f"seed {seed}", len(self._key), self._key.device))

    def next_step(self) -> None:
        self._key.mul_(_STEP).add_(_ONE)

    def next_episode(self, mask: Tensor) -> None:
        """The offset differs by row, so rows that were copied from one another part here."""
        torch.where(mask, self._key * _STEP + self._row_offsets, self._key, out=self._key)

    def begin(self, stream: str) -> None:
        """Go to the start of `stream`. The env calls this before each hook and term."""
        self.stream = stream
        self._draws = 0

    def uniform(self, low: float | Tensor, high: float | Tensor, *shape: int) -> Tensor:
        """Uniform between `low` and `high`. Shape (num_envs, *shape)."""
        return self.symmetric(*shape).mul_((high - low) / 2).add_((high + low) / 2)

    def normal(self, *shape: int) -> Tensor:
        """Mean 0, deviation 1. Shape (num_envs, *shape)."""
        return self.symmetric(*shape).mul_(1 - 2.0**-24).erfinv_().mul_(math.sqrt(2))

    def symmetric(self, *shape: int) -> Tensor:
        """Uniform between -1 and 1. Shape (num_envs, *shape)."""
        bits = _salts(self.stream, self._draws, math.prod(shape), self._key.device) * self._key
        self._draws += 1
        bits.bitwise_xor_(bits >> _HALF_WORD).mul_(_MIX)
        return bits.float().mul_(2.0**-63).T.reshape(len(self._key), *shape)
