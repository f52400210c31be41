"""Gymnasium's spaces as the flat vectors that networks take and give."""

import math
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.errors import InputError


def space_leaves(space: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each space inside nested `Dict`s, with the keys that lead to it."""
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from space_leaves(part, (*path, key))
    else:
        yield path, space


def pick(tree: Any, path: tuple[str, ...]) -> Any:
    return reduce(getitem, path, tree)


class Flatten:
    """Lays an observation group out as one row of floats, in the order of its space.

    Bytes are scaled to [0, 1], and a `Discrete` value becomes one-hot.
    """

    pixels = 0
    """How many of the first columns are images, for a CNN."""

    def __init__(self, space: spaces.Space[Any], name: str) -> None:
        self._leaves = list(space_leaves(space))
        for path, leaf in self._leaves:
            if leaf.shape is None:
                raise InputError(f"{'.'.join([name, *path])}: a network cannot take {leaf}")
        self.width = sum(
            int(leaf.n) if isinstance(leaf, spaces.Discrete) else math.prod(leaf.shape)
            for _, leaf in self._leaves
        )
        self.features = self.width
        """The width once images have been through the CNN."""
        self.space = spaces.Box(-np.inf, np.inf, (self.width,), np.float32)
        self._is_flat = space.shape == (self.width,) and space.dtype == np.float32

    def __call__(self, group: Any) -> Tensor:
        if self._is_flat:
            return group
        return torch.cat([_as_row(pick(group, path), leaf) for path, leaf in self._leaves], 1)


def _as_row(values: Tensor, space: Any) -> Tensor:
    row = values.reshape(-1, math.prod(space.shape))
    if isinstance(space, spaces.Discrete):
        return (row - int(space.start) == torch.arange(int(space.n), device=row.device)).float()
    return row.float() / 255 if space.dtype == np.uint8 else row.float()


class ActionLayout:
    """An action space as a row of `width` floats or, with `choices`, of indices from zero."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.choices: list[int] = []
        self._start = None
        if isinstance(space, spaces.Box) and space.dtype.kind == "f":
            low, high = (bound.ravel().astype(np.float32) for bound in (space.low, space.high))
            self.space: Any = spaces.Box(low, high)
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            self.choices = np.ravel(counts).tolist()
            self.space = spaces.MultiDiscrete(self.choices)
            self._start = torch.tensor(space.start) if np.any(space.start) else None
        else:
            raise InputError(
                f"the action space is {space}, and not a Box of floats, Discrete or MultiDiscrete"
            )
        self.shape: tuple[int, ...] = space.shape or ()
        self.width = math.prod(self.shape)

    def shaped(self, action: Tensor) -> Tensor:
        """The env's action, from a row or from anything else with as many entries."""
        if action.shape[1:] != self.shape:
            action = action.reshape(-1, *self.shape)
        if self.choices:
            action = action.long()
        return action if self._start is None else action + self._start.to(action.device)
