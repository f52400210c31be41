"""Which of a camera's pixels may see a geom, so that the rest need no ray. For the CPU."""

from itertools import product

import numpy as np
import torch
from torch import Tensor

from gaitway.sim.scene import POSITIONS, Scene

_SIGNS = np.array(list(product((-1, 1), repeat=3)))
_SLACK = 1e-4  # of a box's size, for rounding
_SHAPING = {"geom_size", "geom_aabb", "geom_type", "geom_dataid", "geom_group"}


class Outline:
    """A rectangle on the image around each geom of `groups`.

    `directions` are the pixels', in the camera's frame. Shape (height, width, 3).
    """

    def __init__(self, scene: Scene, groups: tuple[int, ...], directions: np.ndarray) -> None:
        self._backend, model = scene.backend, scene.model
        self._geoms = np.flatnonzero(np.isin(model.geom_group.clip(0, 5), groups))
        centres, halves = np.split(model.geom_aabb[self._geoms, None], 2, axis=2)
        self._corners = centres + _SIGNS * (halves + _SLACK * halves.max(2, keepdims=True))
        self._along = directions[0, :, 0], directions[:, 0, 1]
        # A plane has no bounding sphere, and fills much of any image.
        self._is_bounded = model.geom_rbound[self._geoms].all() and not model.nflex

    @property
    def holds(self) -> bool:
        """Whether the model's boxes bound all that a ray can hit, in every world."""
        return bool(self._is_bounded) and _SHAPING.isdisjoint(self._backend.parameters)

    def pixels(self, mask: Tensor, pos: Tensor, rotation: Tensor) -> Tensor:
        """A line of pixels for each world in `mask`, where the camera has this pose.

        Lines are filled up to one length with pixel 0.
        """
        origins, axes = (
            self._backend.output(field, POSITIONS, mask).numpy()[mask.numpy()][:, self._geoms]
            for field in ("geom_xpos", "geom_xmat")
        )
        corners = self._corners @ axes.reshape(*origins.shape, 3).swapaxes(2, 3)
        corners += (origins - pos.numpy()[:, None])[:, :, None]
        *across, back = (corners @ rotation.numpy().reshape(-1, 1, 3, 3)).T.copy()
        is_ahead, is_behind = (back < -1e-6).all(0), (back > 0).all(0)
        spans = []
        for offsets, along in zip(across, self._along, strict=True):
            seen = offsets / np.where(is_ahead, -back, 1)
            # A box that is partly behind the camera may be anywhere on the image.
            low = np.where(is_ahead, seen.min(0), np.where(is_behind, np.inf, -np.inf))
            high = np.where(is_ahead, seen.max(0), np.inf)
            inside = (along >= low.T[..., None]) & (along <= high.T[..., None])
            spans.append(torch.from_numpy(inside).float())
        covered = (spans[1].mT @ spans[0]).flatten(1).numpy() > 0
        counts = np.count_nonzero(covered, axis=1)
        lines = np.zeros((len(counts), max(1, counts.max())), np.int64)
        places = np.flatnonzero(covered) % covered.shape[1]
        lines[np.arange(lines.shape[1]) < counts[:, None]] = places
        return torch.from_numpy(lines)
