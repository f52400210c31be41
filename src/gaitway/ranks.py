"""The processes of a distributed run. Without a process group there is one, and nothing is sent."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, distributed

Value = TypeVar("Value")


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count_here() -> int:
    """The processes on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1")) if count() > 1 else 1


def cores() -> int:
    """This process's share of the cores."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max((usable or 1) // count_here(), 1)


def seed_of(seed: int) -> int:
    """This process's seed. Adding the rank would give it the first one's of another run."""
    if rank() == 0:
        return seed
    return int(np.random.SeedSequence([seed, rank()]).generate_state(1)[0]) // 2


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


def gathered(value: Value) -> list[Value]:
    """Every process's `value`, by rank. It is pickled, so keep it small and off the GPU."""
    values = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values


def collected(state: Value) -> list[Value]:
    """In rank 0, every process's tensors and numbers, the others' on the CPU. Elsewhere, none."""
    if count() == 1:
        return [state]
    if rank():
        content = io.BytesIO()
        torch.save(state, content)
        distributed.gather_object(content.getvalue(), dst=0)
        return []
    sent: list[Any] = [None] * count()
    distributed.gather_object(None, sent, dst=0)
    return [state, *(torch.load(io.BytesIO(x), "cpu", weights_only=True) for x in sent[1:])]


def is_lost_contact(error: BaseException) -> bool:
    """Gloo raises plain `RuntimeError`s, which name its source files."""
    is_gloos = isinstance(error, RuntimeError) and "gloo/transport" in str(error)
    return is_gloos or isinstance(error, distributed.DistError)


@contextmanager
def unannounced() -> Iterator[None]:
    """Hide `WORLD_SIZE` from a library that would start a process group of its own, on NCCL."""
    size = os.environ.pop("WORLD_SIZE", None)
    try:
        yield
    finally:
        if size is not None:
            os.environ["WORLD_SIZE"] = size
