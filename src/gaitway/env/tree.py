"""Observations are tensors in nested dicts. These walk them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """`function` applied to each leaf of `tree`."""
    if isinstance(tree, dict):
        return {key: tree_map(function, value) for key, value in tree.items()}
    return function(tree)


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Tensor]]:
    """Each tensor in `tree`, with its dotted path."""
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from leaves(value, f"{path}.{key}" if path else str(key))
    elif isinstance(tree, Tensor):
        yield path, tree


def by_path(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in nested settings, with its dotted path. An empty mapping is a value."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from by_path(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def pair_up(tree: dict[str, Any], other: dict[str, Any]) -> list[tuple[Tensor, Tensor]]:
    """Each leaf of `tree`, with the leaf of `other` that has the same keys."""
    pairs: list[tuple[Tensor, Tensor]] = []
    for key, value in tree.items():
        pairs += pair_up(value, other[key]) if isinstance(value, dict) else [(value, other[key])]
    return pairs


def concatenate(trees: Sequence[Any]) -> Any:
    """Trees of one shape as one tree, with their rows end to end."""
    if isinstance(trees[0], dict):
        return {key: concatenate([tree[key] for tree in trees]) for key in trees[0]}
    return torch.cat(list(trees))


def space_of(tree: Any) -> Any:
    """The space of one row."""
    if isinstance(tree, dict):
        return spaces.Dict([(key, space_of(value)) for key, value in tree.items()])
    shape = tuple(tree.shape[1:])
    if tree.is_floating_point():
        return spaces.Box(-np.inf, np.inf, shape, np.float32)
    dtype = tree[:0].cpu().numpy().dtype
    low, high = (0, 1) if tree.dtype == torch.bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return spaces.Box(low, high, shape, dtype)
