"""An observation term that is an image, and keeps its shape."""

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gaitway.errors import InputError
from gaitway.managers.options import as_range
from gaitway.managers.task import Observation
from gaitway.rows import put
from gaitway.sim.frames import FrameStack

if TYPE_CHECKING:
    from gaitway.managers.env import TaskEnv


class ImageTerm:
    """A term with its options. Its history goes into the channels, and bytes stay bytes."""

    def __init__(self, env: "TaskEnv", path: str, term: Any, options: Observation) -> None:
        self._env, self.path, self._term = env, path, term
        first = term(env)
        if not isinstance(first, Tensor) or first.dim() != 4 or len(first) != env.num_envs:
            found = f"shape {tuple(first.shape)}" if isinstance(first, Tensor) else repr(first)
            raise InputError(f"must give shape (num_envs, height, width, channels), not {found}")
        self.shape, self._is_bytes = tuple(first.shape[1:]), first.dtype == torch.uint8
        self.history: int = options["history"]
        self._scale, self._noise_std = options["scale"], options["noise_std"]
        self._clip = None if options["clip"] is None else as_range(options["clip"], math.inf)
        self._noise, self._bias_range = (as_range(options[name], 0) for name in ("noise", "bias"))
        if self._is_bytes and (self._clip or self._scale != 1):
            option = "clip" if self._clip else "scale"
            raise InputError(f"{option}: an image of bytes stays one, and learners scale it")
        if options["mirror"]:
            raise InputError("mirror: an image has no signs")
        if any(self._bias_range):
            self._bias = env.adopt(f"{path}.bias", torch.zeros(first.shape, device=env.device))
        count, self._stack = options["delay"] + self.history, None
        if count > 1:
            like = first if self._is_bytes else first.float()
            self._stack = FrameStack(env, f"{path}.frames", like, count)

    def _measure(self) -> Tensor:
        """The present frame, with noise. Measuring twice gives the same."""
        random = self._env.random
        random.begin(self.path)
        image = self._term(self._env)
        if any(self._noise):
            image = image + random.uniform(*self._noise, *self.shape)
        if self._noise_std:
            image = image + random.normal(*self.shape) * self._noise_std
        if any(self._bias_range):
            image = image + self._bias
        if not self._is_bytes:
            return image.float()
        return image if image.dtype == torch.uint8 else image.round().clamp(0, 255).byte()

    def reset(self, mask: Tensor) -> None:
        if any(self._bias_range):
            self._env.random.begin(f"{self.path} bias")
            put(self._bias, mask, self._env.random.uniform(*self._bias_range, *self.shape))
        if self._stack:
            self._stack.fill(mask, self._measure())

    def advance(self) -> None:
        if self._stack:
            self._stack.push(self._measure())

    def _delayed(self) -> Tensor:
        if not self._stack:
            return self._measure()
        return self._stack.images[..., : self.history * self.shape[2]]

    def condition(self, frames: Tensor) -> Tensor:
        """Clip and scale. The exported controller runs this too."""
        frames = frames.clamp(*self._clip) if self._clip else frames
        return frames if self._scale == 1 else frames * self._scale

    def compute(self) -> Tensor:
        return self.condition(self._delayed())

    def reading(self) -> Tensor:
        """The one frame that the sensor gives now: with noise and delay, and nothing else."""
        return self._delayed()[..., -self.shape[2] :].to(torch.float32, copy=True)
