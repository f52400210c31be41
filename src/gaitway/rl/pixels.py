"""Groups that hold images: where those lie in a network's input, and what makes one an image."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.config.agent import Convolutions
from gaitway.errors import InputError
from gaitway.rl.layout import Flatten, pick, space_leaves

_SHORTEST_SIDE = 8
_MOST_FEATURES, _MOST_BYTES = 2**22, 2**33


@dataclass(frozen=True)
class Image:
    path: tuple[str, ...]
    axes: tuple[int, ...]
    """The order that puts a batch's axes as rows, height, width, and then all that are channels."""
    shape: tuple[int, int, int]
    """Height, width and channels."""
    is_bytes: bool
    """Whether it runs from 0 to 255, be it in floats."""

    @staticmethod
    def of(path: tuple[str, ...], space: Any) -> "Image | None":
        shape = space.shape if isinstance(space, spaces.Box) else ()
        is_bytes, axes = space.dtype == np.uint8, list(range(len(shape)))
        if len(shape) not in (3, 4) and not (len(shape) == 2 and is_bytes):
            return None
        # Frames on an axis of their own come first, as channels may.
        if len(shape) == 4 or (
            len(shape) == 3 and (shape[0] < _SHORTEST_SIDE or shape[0] < shape[1] == shape[2])
        ):
            axes.insert(2, axes.pop(0))
        height, width, *channels = (shape[axis] for axis in axes)
        if min(height, width) < _SHORTEST_SIDE:
            return None
        is_bytes |= bool((space.low == 0).all() and (space.high == 255).all())
        order = (0, *(axis + 1 for axis in axes))
        return Image(path, order, (height, width, math.prod(channels)), is_bytes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def features(self, layers: Convolutions) -> int:
        """How many numbers the `layers` leave of it."""
        height, width, channels = self.shape
        for index, (channels, kernel, stride) in enumerate(layers):
            if kernel > min(height, width):
                raise InputError(
                    f"agent.cnn: layer {index + 1} has a kernel of {kernel}, and gets only "
                    f"{width} x {height} pixels of an image of {self.shape[1]} x {self.shape[0]}"
                )
            height, width = ((side - kernel) // stride + 1 for side in (height, width))
            if height * width * channels > _MOST_FEATURES:
                raise InputError(
                    f"agent.cnn: layer {index + 1} makes {height * width * channels} numbers of "
                    f"one image, and the limit is {_MOST_FEATURES}. Give it a larger stride"
                )
        return height * width * channels


class Pixels(Flatten):
    """A row that has the images first, channels last and unscaled, and then the rest as a vector.

    With nothing in it but images of bytes, it is bytes too.
    """

    def __init__(
        self, space: spaces.Space[Any], name: str, images: list[Image], layers: Convolutions
    ) -> None:
        super().__init__(space, name)
        self.images, self.layers, taken = images, layers, {image.path for image in images}
        self._leaves = [(path, leaf) for path, leaf in self._leaves if path not in taken]
        self.pixels = sum(image.size for image in images)
        self.features = self.width - self.pixels + sum(image.features(layers) for image in images)
        self._is_bytes = not self._leaves and all(image.is_bytes for image in images)

    def __call__(self, group: Any) -> Tensor:
        parts = [pick(group, x.path).permute(x.axes).reshape(-1, x.size) for x in self.images]
        if not self._is_bytes:
            parts = [part.float() for part in parts]
        parts += [super().__call__(group)] if self._leaves else []
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    def pictures(self, rows: Tensor) -> list[Tensor]:
        """Each image as floats of shape (N, channels, height, width), with bytes from 0 to 1."""
        parts = rows[:, : self.pixels].split([image.size for image in self.images], 1)
        return [
            (part * (1 / 255) if image.is_bytes else part)
            .unflatten(1, image.shape)
            .permute(0, 3, 1, 2)
            for part, image in zip(parts, self.images, strict=True)
        ]

    def vectors(self, rows: Tensor) -> list[Tensor]:
        """What follows the images: one tensor, or none."""
        return [rows[:, self.pixels :]] if rows.shape[1] > self.pixels else []

    def require_room(self, count: int, settings: str) -> None:
        """Refuse to keep so many rows if, as floats, they would fill a machine's memory."""
        if (size := count * self.width * 4) > _MOST_BYTES:
            raise InputError(
                f"{settings}: {count} observations with {self.pixels} pixel values each take up to "
                f"{size / 2**30:.0f} GiB, and the limit is {_MOST_BYTES >> 30}"
            )


def past_pixels(change: Callable[[Tensor], Tensor], rows: Tensor, pixels: int) -> Tensor:
    """`rows`, with `change` made to the columns after their first `pixels`."""
    if not pixels:
        return change(rows)
    if rows.shape[-1] == pixels:
        return rows
    return torch.cat([rows[..., :pixels], change(rows[..., pixels:])], -1)


def layout_of(space: spaces.Space[Any], name: str, layers: Convolutions) -> Flatten:
    """Without `layers`, an image is so many more entries of a vector."""
    found = (Image.of(path, leaf) for path, leaf in space_leaves(space))
    images = [image for image in found if image] if layers else []
    return Pixels(space, name, images, layers) if images else Flatten(space, name)
