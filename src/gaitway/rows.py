"""Writing to some rows of a batch, chosen by a boolean mask, without waiting for a GPU.

On the CPU few rows are set and the call itself is the cost, so NumPy, whose calls are several
times cheaper than torch's, touches only those.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

Columns = slice | Tensor


def as_array(tensor: Tensor) -> Any:
    """A NumPy view on the CPU, and the tensor itself elsewhere, for code that suits both."""
    return tensor.numpy() if tensor.is_cpu else tensor


def maybe_any(mask: Tensor) -> bool:
    """False only if no row is set. Off the CPU it is always True, since looking would wait."""
    return not mask.is_cpu or bool(np.count_nonzero(mask.numpy()))


def put(
    target: Tensor, mask: Tensor, value: Tensor | float, columns: Columns | None = None
) -> None:
    """Overwrite the rows of `target` in `mask`, or only `columns` of them. `value` broadcasts."""
    if target.is_cpu:
        rows = mask.numpy().nonzero()[0]
        given: Any = value.numpy() if isinstance(value, Tensor) else value
        if getattr(given, "ndim", 0) == target.ndim and len(given) > 1:
            given = given[rows]
        if isinstance(columns, Tensor):
            target.numpy()[rows[:, None], columns.numpy()] = given
        else:
            target.numpy()[rows if columns is None else (rows, columns)] = given
        return
    part = target if columns is None else target[:, columns]
    mask = mask.view(-1, *[1] * (target.dim() - 1))
    if isinstance(value, Tensor):
        part.copy_(torch.where(mask, value.to(target), part))
    else:
        part.masked_fill_(mask, value)
    if isinstance(columns, Tensor):  # then `part` is no view
        target[:, columns] = part


def as_mask(ids: Sequence[int] | Tensor | None, count: int, device: torch.device) -> Tensor:
    """Of `count` rows, those that `ids` gives as indices or as a mask, or with None all."""
    mask = torch.full((count,), ids is None, device=device)
    if ids is not None:
        mask[ids.to(device) if isinstance(ids, Tensor) else list(ids)] = True
    return mask


def as_columns(ids: Sequence[int], device: torch.device) -> Columns:
    """A slice if the ids allow, since a slice is a view and costs nothing."""
    if ids and list(ids) == list(range(ids[0], ids[0] + len(ids))):
        return slice(ids[0], ids[0] + len(ids))
    return torch.tensor(ids, dtype=torch.int64, device=device)
