"""Choosing joints, bodies and settings by name."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from gaitway.errors import InputError

Patterns: TypeAlias = str | tuple[str, ...]
"""Names or regular expressions, each matching a whole name."""

PerName: TypeAlias = float | dict[str, float]
"""One number for all, or numbers by pattern."""


def hashable(patterns: str | Sequence[str]) -> Patterns:
    return patterns if isinstance(patterns, str) else tuple(patterns)


def suggest(name: str, valid: Iterable[str], kind: str) -> str:
    """The end of an error message: the valid name nearest to `name`, and all of them."""
    valid = list(valid)
    nearest = difflib.get_close_matches(name, valid, n=1, cutoff=0.5)
    hint = f'Did you mean "{nearest[0]}"? ' if nearest else ""
    listed = ", ".join(valid[:40]) + (", ..." if len(valid) > 40 else "")
    return f"{hint}{kind[0].upper()}{kind[1:]}: {listed or 'none'}."


def match(patterns: str | Sequence[str], names: Sequence[str], kind: str) -> list[int]:
    """Indices into `names`, in the order of the patterns, and of `names` within one pattern.

    A pattern may leave out a prefix that ends in "/", as attached models have.
    """
    found: list[int] = []
    if not patterns:
        raise InputError(f"no {kind} are named")
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found += _match_one(pattern, names, kind)
    return list(dict.fromkeys(found))


def _match_one(pattern: str, names: Sequence[str], kind: str) -> list[int]:
    if pattern in names:
        return [names.index(pattern)]
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise InputError(f'"{pattern}" is not a regular expression: {error}') from None
    found = [
        index
        for index, name in enumerate(names)
        if regex.fullmatch(name) or regex.fullmatch(name.rpartition("/")[2])
    ]
    if not found:
        raise InputError(f'"{pattern}" matches none of the {kind}. {suggest(pattern, names, kind)}')
    return found


def per_name(
    value: float | Mapping[str, float] | None,
    names: Sequence[str],
    default: float | Sequence[float],
    kind: str = "joints",
) -> list[float]:
    """One number for each of `names`. Those that `value` leaves out take `default`."""
    if isinstance(value, int | float):
        return [float(value)] * len(names)
    numbers = [default] * len(names) if isinstance(default, int | float) else list(default)
    given: dict[int, str] = {}
    for pattern, number in (value or {}).items():
        for index in match(pattern, names, kind):
            if index in given and numbers[index] != number:
                raise InputError(
                    f'"{given[index]}" gives {names[index]} {numbers[index]}, '
                    f'and "{pattern}" gives it {number}'
                )
            given[index], numbers[index] = pattern, number
    return [float(number) for number in numbers]
