"""Where tensors live, and how many threads work on them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from gaitway.errors import InputError


def find_device(name: str | torch.device) -> torch.device:
    """The device called `name`, with its index filled in. An absent one is an error."""
    gpus = torch.cuda.device_count()
    present = ["cpu", *(f"cuda:{index}" for index in range(gpus))]
    wanted = str(name)
    if wanted == "cuda" and gpus:
        wanted = f"cuda:{torch.cuda.current_device()}"
    if wanted not in present:
        raise InputError(f'device "{name}" is not available. Devices here: {", ".join(present)}.')
    return torch.device(wanted)


def uploaded(values: np.ndarray, device: torch.device) -> Tensor:
    """A new float32 tensor. Values that were seen before are not copied from the host again."""
    return _uploaded(values.astype(np.float32).tobytes(), values.shape, device).clone()


@lru_cache(maxsize=1024)
def _uploaded(data: bytes, shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.tensor(np.frombuffer(data, np.float32).reshape(shape), device=device)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def one_torch_thread() -> AbstractContextManager[None]:
    """Keep torch off its thread pool, whose idle workers spin on the cores that physics needs."""
    return torch_threads(1)


@contextmanager
def seeded_torch(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators of the CPU and of `device`, and put them back afterwards."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        for generator in torch.default_generator, *(torch.cuda.default_generators[i] for i in gpus):
            generator.manual_seed(seed)
        yield
