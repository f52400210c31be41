"""Gymnasium's spaces as TorchRL's batched specs."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torchrl.data import Bounded, Categorical, Composite, MultiCategorical, TensorSpec, Unbounded

from gaitway.errors import InputError


def spec_of(space: Any, rows: int, device: torch.device, name: str) -> TensorSpec:
    if isinstance(space, spaces.Dict):
        parts = {key: spec_of(part, rows, device, f"{name}.{key}") for key, part in space.items()}
        return Composite(parts, shape=(rows,), device=device)
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
        raise InputError(f"{name}: TorchRL's adapter has no spec for {space}")
    dtype = torch.from_numpy(np.zeros(0, space.dtype)).dtype
    common: dict[str, Any] = {
        "shape": (rows, *(space.shape or ())),
        "dtype": dtype,
        "device": device,
    }

    def batched(bound: Any) -> torch.Tensor:
        return torch.tensor(bound).expand(common["shape"])

    if isinstance(space, spaces.Box):
        if dtype == torch.bool:
            return Categorical(2, **common)
        if not (space.bounded_below.any() or space.bounded_above.any()):
            return Unbounded(**common)
        return Bounded(batched(space.low), batched(space.high), **common)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    if np.any(space.start):
        return Bounded(batched(space.start), batched(space.start + counts - 1), **common)
    if isinstance(space, spaces.Discrete):
        return Categorical(int(counts), **common)
    return MultiCategorical(torch.tensor(counts), **common)
