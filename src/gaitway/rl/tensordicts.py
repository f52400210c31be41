"""Making a `TensorDict` in a tenth of the constructor's time, for RSL-RL and TorchRL."""

from typing import Any

import torch
from tensordict import TensorDict


def unchecked(tree: dict[str, Any], rows: torch.Size, device: torch.device) -> TensorDict:
    """Every tensor in `tree` must already be on `device`, and begin with the shape `rows`."""
    return TensorDict._new_unsafe(tree, rows, device)


def set_unchecked(tensordict: Any, key: str, value: TensorDict) -> None:
    """`value` must have the batch size and the device of `tensordict`."""
    tensordict._set_str(key, value, inplace=False, validated=True)
