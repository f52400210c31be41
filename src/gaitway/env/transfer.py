"""Copying several tensors at once, on one device or to another."""

from typing import Any

import torch
from torch import Tensor

from gaitway.env.tree import leaves, tree_map

_ALIGNMENT = 8  # bytes, of the widest dtype


def tensors_of(tree: Any) -> list[Tensor]:
    return [tensor for _, tensor in leaves(tree)]


def copy_into(target: Any, source: Any) -> None:
    """Between trees of one shape, with one launch for each dtype."""
    pairs: dict[torch.dtype, list[tuple[Tensor, Tensor]]] = {}
    for pair in zip(tensors_of(target), tensors_of(source), strict=True):
        pairs.setdefault(pair[0].dtype, []).append(pair)
    for alike in pairs.values():
        targets, sources = zip(*alike, strict=True)
        torch._foreach_copy_(targets, sources)


def copied(tree: Any) -> Any:
    """With no memory in common."""
    copy = tree_map(torch.empty_like, tree)
    copy_into(copy, tree)
    return copy


def moved(tree: Any, device: torch.device) -> Any:
    """`tree`, whose tensors are all on one device, on `device`. If it is there, it is no copy."""
    return tree if tensors_of(tree)[0].device == device else sent(tree, device)


def sent(tree: Any, device: torch.device) -> Any:
    """A copy on `device`, made by one transfer. The host's end of it is pinned.

    Torch keeps pinned buffers for reuse, and hands out none that a transfer is still reading.
    """
    tensors = tensors_of(tree)
    origin, sizes = tensors[0].device, [x.nbytes + -x.nbytes % _ALIGNMENT for x in tensors]
    has_gpu = "cuda" in (origin.type, device.type)

    def room(on: torch.device) -> tuple[Tensor, Any]:
        pinned = has_gpu and on.type == "cpu"
        buffer = torch.empty(sum(sizes), dtype=torch.uint8, device=on, pin_memory=pinned)
        parts = iter(buffer.split(sizes))
        return buffer, tree_map(lambda x: next(parts)[: x.nbytes].view(x.dtype).view(x.shape), tree)

    (outgoing, packed), (incoming, unpacked) = room(origin), room(device)
    copy_into(packed, tree)
    incoming.copy_(outgoing, non_blocking=device.type != "cpu")
    return copied(unpacked)
