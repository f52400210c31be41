"""Observation groups: terms side by side, with noise, delay, clipping, scaling and history."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from gaitway.config import at
from gaitway.env import Mirror
from gaitway.errors import InputError
from gaitway.managers.images import ImageTerm
from gaitway.managers.options import as_range, check_options
from gaitway.managers.task import Observation
from gaitway.rows import put

if TYPE_CHECKING:
    from gaitway.managers.env import TaskEnv

Function = TypeVar("Function", bound=Callable[..., Any])

VECTOR = "vector"
"""In a group with images, the key of all its other terms."""


@dataclass(frozen=True)
class Meaning:
    """What an observation is, for the exported controller and for symmetry."""

    unit: str = ""
    frame: str = ""
    mirror: Mirror | None = None
    joints: list[str] | None = None
    zero: list[float] | None = None
    """For a reading of joint positions: the position of each joint at which it reads zero."""
    is_image: bool = False


def sensed(
    unit: str = "", frame: str = "", mirror: tuple[float, ...] | None = None, image: bool = False
) -> Callable[[Function], Function]:
    """Give an observation function its unit, its frame, and its signs in a left-right mirror.

    An `image` keeps its shape, which is (num_envs, height, width, channels). A class gives the same
    as its attribute `meaning`.
    """
    meaning = Meaning(unit, frame, Mirror.of(mirror) if mirror else None, is_image=image)

    def describe(func: Function) -> Function:
        func.meaning = meaning  # type: ignore[attr-defined]
        return func

    return describe


class Remembered(ABC):
    """An observation that no sensor gives: the exported controller works it out in its `state`."""

    memory_size: int

    @abstractmethod
    def __call__(self, env: "TaskEnv") -> Tensor:
        """The value in the env."""

    @abstractmethod
    def recall(self, memory: Tensor) -> Tensor:
        """The same value from the controller's memory, which starts as zeros."""

    @abstractmethod
    def remember(self, memory: Tensor, action: Tensor) -> Tensor:
        """The memory for the next step."""


class ObservationGroup:
    """All of a group's terms are one *frame*, so each option costs one operation for the group.

    Its `images` are apart from that, and from `terms`, `options` and `widths`.
    """

    def __init__(self, env: "TaskEnv", path: str, terms: dict[str, Observation]) -> None:
        if not terms:
            raise InputError(f"{path}: a group needs at least one term")
        self._env, self.path = env, path
        self._built: dict[str, Any] = env.build_terms(path, terms)
        self.images: dict[str, ImageTerm] = {}
        for name, options in terms.items():
            with at(f"{path}.{name}"):
                check_options(options)
                if _is_image(self._built[name]):
                    if name == VECTOR:
                        raise InputError("a group with images has its other terms under this name")
                    self.images[name] = ImageTerm(env, f"{path}.{name}", self._built[name], options)
        self.options = terms = {name: x for name, x in terms.items() if name not in self.images}
        self.terms = {name: self._built[name] for name in terms}
        self._streams = [(f"{path}.{name}", term) for name, term in self.terms.items()]
        samples = {name: self._sample(name) for name in terms}
        self.widths = {name: math.prod(value.shape[1:]) for name, value in samples.items()}
        self.width = sum(self.widths.values())
        # A frame is laid out as most of its columns are, since joining across layouts is slow.
        along_rows = (self.widths[name] for name, x in samples.items() if x.stride(0) == 1)
        self._rows_are_fastest = 2 * sum(along_rows) > self.width
        for name, options in terms.items():
            if options["mirror"] and len(options["mirror"]) != self.widths[name]:
                raise InputError(f"{path}.{name}.mirror: needs {self.widths[name]} signs")

        self._noise, self._bias_range = self._range("noise"), self._range("bias")
        self._noise_std = self._vector([term["noise_std"] or 0 for term in terms.values()], 0)
        self._scale = self._vector([term["scale"] for term in terms.values()], 1)
        clips = [as_range(term["clip"], math.inf) for term in terms.values()]
        self._low = self._vector([low for low, _ in clips], -math.inf)
        self._high = self._vector([high for _, high in clips], math.inf)
        if self._bias_range:
            self._bias = env.buffer(f"{path}.bias", self.width, lasting=True)

        self.depth = max((term["delay"] + term["history"] for term in terms.values()), default=1)
        if self.depth > 1:
            self._frames = env.buffer(f"{path}.frames", self.depth, self.width, lasting=True)
            self._columns = self.history_columns(self.depth, delayed=terms)

    def _sample(self, name: str) -> Tensor:
        with at(f"{self.path}.{name}"):
            value = self.terms[name](self._env)
            if not isinstance(value, Tensor) or value.shape[:1] != (self._env.num_envs,):
                found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
                raise InputError(f"must give a tensor with one row per env, not {found}")
        return value

    def _columns_of(self, per_term: list[float]) -> Tensor:
        return self._env.tensor(np.repeat(per_term, list(self.widths.values())))

    def _vector(self, per_term: list[float], neutral: float) -> Tensor | None:
        """One value for each column of a frame, or None if the option does nothing."""
        return None if set(per_term) <= {neutral} else self._columns_of(per_term)

    def _range(self, option: str) -> tuple[Tensor, Tensor] | None:
        """The low and high ends of a uniform draw for each column, if any is not zero."""
        ranges = [as_range(term[option], 0) for term in self.options.values()]
        low, high = (self._columns_of([ends[end] for ends in ranges]) for end in (0, 1))
        return (low, high) if low.any() or high.any() else None

    def history_columns(self, depth: int, delayed: Container[str]) -> Tensor:
        """Where the observation's entries are in `depth` frames laid end to end, oldest first."""
        columns: list[int] = []
        start = 0
        for name, width in self.widths.items():
            end = depth - self.options[name]["delay"] * (name in delayed)
            for frame in range(end - self.options[name]["history"], end):
                columns += range(frame * self.width + start, frame * self.width + start + width)
            start += width
        return torch.tensor(columns, device=self._env.device)

    def _measure(self) -> Tensor:
        """The present frame, with noise. Measuring twice gives the same."""
        env, values = self._env, []
        for stream, term in self._streams:
            env.random.begin(stream)
            value = term(env)
            values.append(value if value.dim() == 2 else value.reshape(env.num_envs, -1))
        if self._rows_are_fastest:
            frame = torch.cat([value.T for value in values]).float().T
        else:
            frame = torch.cat(values, 1).float()
        env.random.begin(self.path)
        if self._noise:
            frame += env.random.uniform(*self._noise, self.width)
        if self._noise_std is not None:
            frame.addcmul_(env.random.normal(self.width), self._noise_std)
        if self._bias_range:
            frame += self._bias
        return frame

    def reset(self, mask: Tensor) -> None:
        """An episode's first frame fills its whole past."""
        if self._bias_range:
            self._env.random.begin(f"{self.path} bias")
            put(self._bias, mask, self._env.random.uniform(*self._bias_range, self.width))
        if self.depth > 1:
            put(self._frames, mask, self._measure()[:, None])
        for image in self.images.values():
            image.reset(mask)

    def advance(self) -> None:
        for image in self.images.values():
            image.advance()
        if self.depth > 1:
            self._frames[:, :-1] = self._frames[:, 1:].clone()
            self._frames[:, -1] = self._measure()

    def condition(self, frames: Tensor) -> Tensor:
        """Clip and scale. The exported controller runs this too."""
        if self._low is not None or self._high is not None:
            frames = frames.clamp(self._low, self._high)
        return frames if self._scale is None else frames * self._scale

    def compute(self) -> Any:
        if not self.images:
            return self._compute_vector()
        images = {name: image.compute() for name, image in self.images.items()}
        return self.joined(images, self._compute_vector() if self.terms else None)

    @staticmethod
    def joined(images: dict[str, Tensor], vector: Tensor | None) -> Any:
        """What a group gives: a tensor if it has only one, and else a dict."""
        parts = images if vector is None else images | {VECTOR: vector}
        return parts if len(parts) > 1 else next(iter(parts.values()))

    def _compute_vector(self) -> Tensor:
        if self.depth == 1:
            return self.condition(self._measure())
        return self.condition(self._frames).flatten(1).T.index_select(0, self._columns).T

    def readings(self) -> dict[str, Tensor]:
        """What the sensors give now, by term: with noise and delay, and nothing else."""
        images = {name: image.reading() for name, image in self.images.items()}
        if not self.terms:
            return images
        frames = self._frames if self.depth > 1 else self._measure()[:, None]
        parts = frames.split(list(self.widths.values()), 2)
        return {
            name: part[:, -1 - self.options[name]["delay"]].clone()
            for name, part in zip(self.terms, parts, strict=True)
            if not isinstance(self.terms[name], Remembered)
        } | images

    def parts(self, observation: Any) -> Iterator[tuple[str, Tensor]]:
        """Each term's share of what `compute` gave, by its path."""
        is_dict = isinstance(observation, dict)
        for name, image in self.images.items():
            yield image.path, observation[name] if is_dict else observation
        if not self.terms:
            return
        observation = observation[VECTOR] if is_dict else observation
        widths = [width * self.options[name]["history"] for name, width in self.widths.items()]
        paths = (path for path, _ in self._streams)
        yield from zip(paths, observation.split(widths, 1), strict=True)

    def meaning(self, name: str) -> Meaning:
        term = self._built[name]
        return getattr(getattr(term, "func", term), "meaning", Meaning())

    def mirror(self) -> Mirror:
        for image in self.images.values():
            raise InputError(f"{image.path}: an image cannot be mirrored. Leave it out")
        mirrors = []
        for name, options in self.options.items():
            mirror = (
                Mirror.of(options["mirror"]) if options["mirror"] else self.meaning(name).mirror
            )
            if mirror is None:
                raise InputError(
                    f'{self.path}.{name}: has no mirror image. Give its signs as "mirror"'
                )
            offset = tuple(options["scale"] * value for value in mirror.offset)
            mirrors += [Mirror(mirror.source, mirror.sign, offset)] * options["history"]
        return Mirror.join(mirrors)

    def side_column(self) -> int | None:
        """The newest value of the entry that a term offers as its `side`, if any does."""
        start = 0
        for name, term in self.terms.items():
            start += self.widths[name] * self.options[name]["history"]
            if hasattr(term, "side"):
                return start - self.widths[name] + term.side
        return None


def _is_image(term: Any) -> bool:
    """A `meaning` that is a property is not run: it may refuse to work out a mirror image."""
    meaning = inspect.getattr_static(getattr(term, "func", term), "meaning", None)
    return isinstance(meaning, Meaning) and meaning.is_image
