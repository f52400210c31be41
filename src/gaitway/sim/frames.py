"""The last few images of each env."""

import torch
from torch import Tensor

from gaitway.errors import InputError
from gaitway.rows import put
from gaitway.sim.backend import Owner

_MOST_BYTES = 2**32


class FrameStack:
    """`count` images such as `like`, side by side in the channels, oldest first.

    They are state of `owner`, under `name`.
    """

    def __init__(self, owner: Owner, name: str, like: Tensor, count: int) -> None:
        if not 1 <= count <= _MOST_BYTES // like.nbytes:
            raise InputError(
                f"history: must be from 1 to the {_MOST_BYTES // like.nbytes} frames that fit "
                f"in {_MOST_BYTES >> 30} GiB, not {count}"
            )
        self._frames = torch.zeros(
            (*like.shape[:-1], count, like.shape[-1]), dtype=like.dtype, device=like.device
        )
        self.images = owner.adopt(name, self._frames.flatten(-2))
        """Shape (num_envs, height, width, count * channels)."""

    def fill(self, mask: Tensor, image: Tensor) -> None:
        """An episode's first frame is its whole past."""
        put(self._frames, mask, image.unsqueeze(-2))

    def push(self, image: Tensor) -> None:
        # One shift of all the memory is far cheaper than one for each pixel. What it carries over
        # from the next pixel lands where the new frame goes.
        channels, memory = image.shape[-1], self._frames.view(-1)
        memory[:-channels] = memory[channels:].clone()
        for channel in range(channels):
            self._frames[..., -1, channel] = image[..., channel]
