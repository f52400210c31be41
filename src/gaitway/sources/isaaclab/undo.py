"""Computing an observation, and leaving no trace of having done so."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

# The simulator's own objects bring themselves up to date, and must be left so. These keep a past.
_HELPERS = tuple(
    f"{package}.utils.{module}"
    for package in ("isaaclab", "isaaclab_experimental")
    for module in ("buffers", "images", "modifiers", "noise")
)
_TASKS = ("isaaclab_tasks", "isaaclab_contrib")
_NOT_STATE = (
    "isaaclab",
    "builtins",
    "gymnasium",
    "logging",
    "newton",
    "omni",
    "pxr",
    "torch",
    "warp",
)
_DEEPEST = 6


@contextmanager
def undone(roots: Iterable[Any], device: torch.device) -> Iterator[None]:
    """Put back torch's random state, and all that `roots` hold: attributes, items and arrays."""
    saved: dict[int, tuple[Any, Any]] = {}
    versions: dict[int, int] = {}

    def save(node: Any, depth: int) -> None:
        if id(node) in saved or not depth:
            return
        if isinstance(node, Tensor):
            if 0 not in node.stride():  # an expanded one cannot be written
                saved[id(node)] = node, node.clone()
                if not node.is_inference():
                    versions[id(node)] = node._version
        elif isinstance(node, np.ndarray):
            if node.flags.writeable:
                saved[id(node)] = node, node.copy()
        elif isinstance(node, dict | list | deque | tuple):
            if not isinstance(node, tuple):
                saved[id(node)] = node, node.copy()
            for child in node.values() if isinstance(node, dict) else node:
                save(child, depth - 1)
        elif _keeps_state(node.__class__) and hasattr(node, "__dict__"):
            save(vars(node), depth)

    for root in roots:
        save(getattr(root, "__dict__", root), _DEEPEST)
    try:
        with torch.random.fork_rng([device.index] if device.type == "cuda" else []):
            yield
    finally:
        for node, old in saved.values():
            if isinstance(node, Tensor):
                # One that torch has not written may be a view that the simulator has refreshed.
                if id(node) not in versions or node._version != versions[id(node)]:
                    node.copy_(old)
            elif isinstance(node, np.ndarray):
                node[...] = old
            else:
                node.clear()
                node.update(old) if isinstance(node, dict) else node.extend(old)


@cache
def _keeps_state(kind: type) -> bool:
    """True of Isaac Lab's helpers and of a task's own classes, but not of configs."""
    modules = [base.__module__ for base in kind.__mro__ if base is not object]
    if is_dataclass(kind) and hasattr(kind, "to_dict"):
        return False
    is_foreign = (x.startswith(_NOT_STATE) and not x.startswith(_TASKS) for x in modules)
    return any(x.startswith(_HELPERS) for x in modules) or not any(is_foreign)
