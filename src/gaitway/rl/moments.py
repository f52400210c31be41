"""Sharing the running moments that another library keeps apart in each process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gaitway import ranks


class Moments(NamedTuple):
    """A normaliser, and the names of its buffers. Libraries replace those as they update them."""

    owner: Any
    mean: str
    variance: str
    total: str
    deviation: str | None = None

    def read(self) -> list[Tensor]:
        return [getattr(self.owner, name) for name in (self.mean, self.variance, self.total)]


@contextmanager
def shared(normalizers: Sequence[Moments]) -> Iterator[None]:
    """Afterwards, each has what it had before, once, and what it was given in every process."""
    before = [[x.to(torch.float64, copy=True) for x in each.read()] for each in normalizers]
    yield
    with torch.inference_mode():  # in which some of the buffers were made
        for each, (origin, old_variance, old_count) in zip(normalizers, before, strict=True):
            mean, variance, count = (x.double() for x in each.read())
            shift = mean - origin  # sums about the old mean lose no digits to a large one
            old_squares = old_count * old_variance
            squares = old_squares + ranks.total(count * (variance + shift**2) - old_squares)
            sums = ranks.total(count * shift)
            count = old_count + ranks.total(count - old_count)
            shift = sums / count
            values = origin + shift, (squares / count - shift**2).clamp(min=0), count
            if count > old_count:
                for buffer, value in zip(each.read(), values, strict=True):
                    buffer.copy_(value)
                if each.deviation:
                    getattr(each.owner, each.deviation).copy_(values[1].sqrt())
