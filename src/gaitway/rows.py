"""Writing to some rows of a batch, chosen by a boolean mask, without waiting for a GPU."""

from collections.abc import Sequence

import torch
from torch import Tensor

Columns = slice | Tensor


def expand(mask: Tensor, like: Tensor) -> Tensor:
    """`mask`, of shape (N,), shaped to broadcast against the rows of `like`."""
    return mask.view(-1, *[1] * (like.dim() - 1))


def maybe_any(mask: Tensor) -> bool:
    """False only if no row is set. Off the CPU it is always True, since looking would wait."""
    return not mask.is_cpu or bool(mask.any())


def put(target: Tensor, mask: Tensor, value: Tensor | float) -> None:
    """Overwrite the rows of `target` in `mask`. `value` broadcasts to the shape of `target`."""
    if target.is_cpu:  # few rows are set, so touching only those is several times faster
        rows = mask.nonzero()[:, 0]
        if isinstance(value, Tensor):
            target.index_copy_(0, rows, value.expand_as(target)[rows].to(target.dtype))
        else:
            target.index_fill_(0, rows, value)
    elif isinstance(value, Tensor):
        target.copy_(value.to(target.dtype).where(expand(mask, target), target))
    else:
        target.masked_fill_(expand(mask, target), value)


def put_columns(target: Tensor, columns: Columns, mask: Tensor, value: Tensor | float) -> None:
    """`put`, on some columns of `target`."""
    part = target[:, columns]
    put(part, mask, value)
    if isinstance(columns, Tensor):  # `part` is a copy
        target[:, columns] = part


def as_columns(ids: Sequence[int], device: torch.device) -> Columns:
    """A slice if the ids allow, since a slice is a view and costs nothing."""
    if ids and list(ids) == list(range(ids[0], ids[0] + len(ids))):
        return slice(ids[0], ids[0] + len(ids))
    return torch.tensor(ids, dtype=torch.int64, device=device)
