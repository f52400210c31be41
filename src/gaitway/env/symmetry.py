"""Left-right symmetry, as a task declares it and a learner uses it."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Mirror:
    """A reflection of a vector: entry `i` becomes `sign[i] * x[source[i]] + offset[i]`."""

    source: tuple[int, ...]
    sign: tuple[float, ...]
    offset: tuple[float, ...]

    @staticmethod
    def of(sign: Sequence[float], source: Sequence[int] | None = None) -> "Mirror":
        """A mirror that flips signs and, if `source` is given, swaps entries."""
        order = range(len(sign)) if source is None else source
        return Mirror(tuple(order), tuple(sign), (0.0,) * len(sign))

    @staticmethod
    def join(parts: "Sequence[Mirror]") -> "Mirror":
        """The mirror of the parts' vectors laid end to end."""
        source: list[int] = []
        for part in parts:
            source += [len(source) + index for index in part.source]
        return Mirror(
            tuple(source),
            tuple(sign for part in parts for sign in part.sign),
            tuple(offset for part in parts for offset in part.offset),
        )

    def scaled(self, scale: Sequence[float], shift: Sequence[float]) -> "Mirror":
        """The same reflection, for the vector `scale * x + shift`."""
        sign = [self.sign[i] * scale[i] / scale[j] for i, j in enumerate(self.source)]
        offset = [
            scale[i] * self.offset[i] + shift[i] - sign[i] * shift[j]
            for i, j in enumerate(self.source)
        ]
        return Mirror(self.source, tuple(sign), tuple(offset))


@dataclass(frozen=True)
class Symmetry:
    """The mirror image of a task's observations and actions.

    `side` is a column of the `policy` group whose sign the mirror flips. A learner mirrors the
    rows where it is negative, and so learns one half of the task in place of two.
    """

    observations: dict[str, Mirror]
    action: Mirror
    side: int
