"""Computing an observation, and leaving no trace of having done so."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

# Buffers, noise models and modifiers. Any other object that is only referred to is the simulator's.
_HELPERS = tuple(
    f"{package}.utils.{module}"
    for package in ("isaaclab", "isaaclab_experimental")
    for module in ("buffers", "noise", "modifiers")
)
_DEEPEST = 6


@contextmanager
def undone(roots: Iterable[Any], device: torch.device) -> Iterator[None]:
    """Put back torch's random state, and all that `roots` hold: attributes, items and tensors."""
    containers: dict[int, tuple[Any, Any]] = {}
    tensors: dict[int, tuple[Tensor, Tensor, int | None]] = {}

    def save(node: Any, depth: int) -> None:
        if isinstance(node, Tensor):
            if id(node) not in tensors:
                tensors[id(node)] = (
                    node,
                    node.clone(),
                    None if node.is_inference() else node._version,
                )
        elif isinstance(node, dict | list):
            if depth and id(node) not in containers:
                containers[id(node)] = node, node.copy()
                for child in node.values() if isinstance(node, dict) else node:
                    save(child, depth - 1)
        elif _is_helper(node.__class__):
            save(vars(node), depth)

    for root in roots:
        save(getattr(root, "__dict__", root), _DEEPEST)
    try:
        with torch.random.fork_rng([device.index] if device.type == "cuda" else []):
            yield
    finally:
        for node, old in containers.values():
            node.clear()
            node.update(old) if isinstance(node, dict) else node.extend(old)
        for tensor, old, version in tensors.values():
            # One that torch has not written may be a view that the simulator brought up to date.
            if version is None or tensor._version != version:
                tensor.copy_(old)


@cache
def _is_helper(kind: type) -> bool:
    return not is_dataclass(kind) and any(x.__module__.startswith(_HELPERS) for x in kind.__mro__)
