"""Other libraries' state as tensors and numbers, which load without running any code."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaitway.env.tree import pair_up


def capture(root: object, paths: Mapping[str, str]) -> dict[str, Any]:
    """A copy of the attribute of `root` at each dotted path, under the path's name."""
    return {name: _plain(attrgetter(path)(root)) for name, path in paths.items()}


def restore(
    root: object, paths: Mapping[str, str], saved: dict[str, Any], device: torch.device
) -> None:
    for name, path in paths.items():
        current, value = attrgetter(path)(root), _plain(saved[name])
        if hasattr(current, "load_state_dict"):
            current.load_state_dict(value)
        elif isinstance(current, Tensor) and current.requires_grad:  # an optimiser holds it
            current.data.copy_(value)
        else:
            owner, _, attribute = path.rpartition(".")
            setattr(
                attrgetter(owner)(root) if owner else root, attribute, _like(current, value, device)
            )


class InPlace:
    """Tensors in nested dicts that others have views of, and so must be loaded in place."""

    def __init__(self, tensors: dict[str, Any]) -> None:
        self._tensors = tensors

    def state_dict(self) -> dict[str, Any]:
        return self._tensors

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for tensor, saved in pair_up(self._tensors, state):
            tensor.copy_(saved)


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True)
    if isinstance(value, np.ndarray):
        return torch.tensor(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return _plain(value.state_dict()) if hasattr(value, "state_dict") else value


def _like(current: Any, value: Any, device: torch.device) -> Any:
    """`value`, with arrays where `current` has them, and its other tensors on `device`."""
    if isinstance(value, Tensor):
        return value.numpy() if isinstance(current, np.ndarray) else value.to(device)
    if isinstance(value, dict):
        return {key: _like((current or {}).get(key), item, device) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_like(None, item, device) for item in value)
    return value
