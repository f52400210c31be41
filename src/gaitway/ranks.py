"""The processes of a distributed run. Without a process group there is one, and nothing is sent."""

from torch import Tensor, distributed


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def total(tensor: Tensor) -> Tensor:
    """Replace `tensor` with its sum over the processes. All get the same bits."""
    if count() > 1:
        distributed.all_reduce(tensor)
    return tensor


def mean(tensor: Tensor) -> Tensor:
    """Replace `tensor` with its mean over the processes."""
    return total(tensor).div_(count()) if count() > 1 else tensor


def from_first(tensor: Tensor) -> Tensor:
    """Replace `tensor` with that of rank 0."""
    if count() > 1:
        distributed.broadcast(tensor, 0)
    return tensor
