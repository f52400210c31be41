"""Observations are tensors in nested dicts. These walk them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import Tensor


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`function` applied to each leaf of `tree`, with the same leaf of the `others`."""
    if isinstance(tree, dict):
        return {
            key: tree_map(function, value, *(other[key] for other in others))
            for key, value in tree.items()
        }
    return function(tree, *others)


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Tensor]]:
    """Each tensor in `tree`, with its dotted path."""
    if isinstance(tree, Tensor):
        yield path, tree
    elif isinstance(tree, Mapping):
        for key, value in tree.items():
            yield from leaves(value, f"{path}.{key}" if path else str(key))
