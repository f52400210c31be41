"""Observation groups as the arrays and spaces that Stable-Baselines3 takes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.config import suggest
from gaitway.env import Observations
from gaitway.errors import InputError
from gaitway.rl.layout import pick, space_leaves

_CHANNELS = (1, 3, 4)

Convert = Callable[[Tensor], Tensor]


class Arrays:
    """One group is given as it is. Several, or nested dicts, become a dict with dotted keys."""

    def __init__(self, all_groups: spaces.Dict, groups: Sequence[str]) -> None:
        for group in groups:
            if group not in all_groups.spaces:
                raise InputError(
                    f'groups: there is no "{group}". {suggest(group, all_groups, "groups")}'
                )
        self._parts: dict[str, tuple[tuple[str, ...], Convert | None]] = {}
        found = {}
        for path, leaf in space_leaves(spaces.Dict([(name, all_groups[name]) for name in groups])):
            key = ".".join(path[len(groups) == 1 :])
            found[key], convert = _as_taken(leaf, ".".join(path))
            self._parts[key] = path, convert
        self.space = found[""] if "" in found else spaces.Dict(list(found.items()))

    def of(self, obs: Observations, rows: Any = None, copy: bool = True) -> Any:
        """All rows, or those with the given indices. Without `copy`, it may share their memory."""
        arrays = {}
        for key, (path, convert) in self._parts.items():
            values = pick(obs, path)
            array = (convert(values) if convert else values).cpu().numpy()
            arrays[key] = array[rows] if rows is not None else array.copy() if copy else array
        return arrays.get("", arrays)


def _as_taken(space: Any, name: str) -> tuple[Any, Convert | None]:
    """An image from 0 to 255 becomes bytes, and a normalised one gets its channels first."""
    shape: tuple[int, ...] = space.shape or ()
    if not isinstance(space, spaces.Box) or len(shape) != 3 or min(shape[::2]) not in _CHANNELS:
        return space, None
    if (space.low == 0).all() and (space.high == 255).all():
        convert = None if space.dtype == np.uint8 else _to_bytes
        return spaces.Box(0, 255, shape, np.uint8), convert
    if space.dtype.kind != "f" or space.low.min() < -1 or space.high.max() > 1:
        raise InputError(
            f"observations.{name}: an image must range from 0 to 255, or lie within -1 and 1, "
            f"and its space is {space}"
        )
    if shape[0] <= shape[2]:
        return space, None
    low, high = (bound.transpose(2, 0, 1) for bound in (space.low, space.high))
    return spaces.Box(low, high, dtype=space.dtype), lambda images: images.permute(0, 3, 1, 2)


def _to_bytes(images: Tensor) -> Tensor:
    return images.float().round().clamp(0, 255).to(torch.uint8)
