"""Charts as inline SVG, coloured by the page's style sheet.

Importing a plotting library would take longer than all of a report does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

import numpy as np

from gaitway.report.page import Child, number, tag

_COLOURS = 8
_WIDTH, _WIDE = 340, 1084
_PREFIXES = {1e12: "T", 1e9: "G", 1e6: "M", 1e3: "k"}


@dataclass(frozen=True)
class Series:
    name: str
    x: np.ndarray
    y: np.ndarray
    colour: int = 0
    kind: str = "line"
    """Or "dots", or "guide" for what a line should follow."""


class Axis:
    """From `low` to `high` at the pixels `start` and `end`, with at most `most` round ticks."""

    def __init__(self, low: float, high: float, start: float, end: float, most: int) -> None:
        if high - low <= 1e-5 * max(abs(low), abs(high), 1e-9):  # flat, but for rounding
            margin = abs(low) / 10 if abs(low) > 1e-9 else 1
            low, high = low - margin, high + margin
        self.low, self.high, self._start, self._end = low, high, start, end
        power = 10.0 ** math.floor(math.log10((high - low) / most))
        self._step = step = next(n * power for n in (1, 2, 5, 10) if n * power * most >= high - low)
        first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
        self.ticks = [index * step for index in range(first, last + 1)]

    def __call__(self, value: float) -> float:
        return self._start + (value - self.low) / (self.high - self.low) * (self._end - self._start)

    def label(self, tick: float) -> str:
        size = max(abs(self.low), abs(self.high))
        unit = next((x for x in _PREFIXES if 2 * x <= size < 1e15 and self._step >= x / 10), 1)
        text = f"{tick / unit:.{6 if 1e-3 <= size < 1e6 * unit else 3}g}" + _PREFIXES.get(unit, "")
        return text.replace("e-0", "e-").replace("-", "\N{MINUS SIGN}") if tick else "0"


def chart(
    title: str,
    unit: str,
    across: str,
    series: Sequence[Series],
    *,
    until: float | None = None,
    reach: Sequence[float] = (),
    legend: bool = True,
    wide: bool = False,
) -> Element | None:
    """A card with `series` over `across`, from 0 `until` a value if given. None if empty.

    The values' axis takes in those of `reach` too.
    """
    series = [one for one in map(_finite, series) if len(one.x)]
    if not series:
        return None
    xs, ys = (np.concatenate([getattr(one, name) for one in series]) for name in "xy")
    width, left, floor = (_WIDE, 120, 104) if wide else (_WIDTH, 56, 156)
    low, high = (0, until) if until else _around(xs)
    x = Axis(low, high, left, width - 14, 10 if wide else 5)
    y = Axis(*_around(np.append(ys, reach)), floor, 8, 5 if wide else 6)
    parts = _x_axis(x, floor, across)
    for tick in y.ticks:
        parts.append(tag("line.rule", x1=left, x2=width - 14, y1=y(tick), y2=y(tick)))
        parts.append(tag("text.end", y.label(tick), x=left - 7, y=y(tick) + 4))
    for one in series:
        points = [f"{x(a):.1f} {y(b):.1f}" for a, b in zip(one.x, one.y, strict=True)]
        look, hint = _look(one), f"{one.name or title}: last {number(float(one.y[-1]))}"
        if one.kind != "dots":
            parts.append(tag(f"path.{look}", tag("title", hint), d="M" + "L".join(points)))
        if one.kind == "dots" or (one.kind == "line" and len(points) < 12):
            parts.append(tag(f"path.dots.{colour(one.colour)}", d="M" + "h0M".join(points) + "h0"))
    keys = [key(one.name, _look(one)) for one in series if one.name and legend]
    last = number(float(series[0].y[-1])) if len(series) == 1 and not series[0].name else None
    return _card(title, unit, width, floor, parts, *keys, last=last)


def footfalls(stances: dict[str, list[list[float]]], until: float) -> Element:
    """A row for each foot, with a bar from each landing to the next lift, in seconds."""
    floor = 24 * len(stances) + 6
    x = Axis(0, until, 120, _WIDE - 14, 10)
    parts = _x_axis(x, floor, "seconds")
    for row, (foot, spans) in enumerate(stances.items()):
        label = foot if len(foot) < 20 else f"{foot[:9]}…{foot[-9:]}"
        parts.append(tag("text.end", label, tag("title", foot), x=113, y=24 * row + 18))
        bars = "".join(f"M{x(start):.1f} {24 * row + 14}H{x(end):.1f}" for start, end in spans)
        parts.append(tag(f"path.stance.{colour(row)}", d=bars))
    return _card("Footfalls", "a bar is a foot on the ground", _WIDE, floor, parts)


def bar(share: float, index: int = 0) -> Element:
    return tag(f"span.bar.{colour(index)}", style=f"width:{100 * share:.1f}%")


def colour(index: int) -> str:
    """The classes of a series. Once the colours are used up, they come again with dashes."""
    return f"c{index % _COLOURS}" + ".dashed" * (index // _COLOURS % 2)


def key(name: str, look: str) -> Element:
    return tag("span.key", tag(f"i.{look}"), name)


def _finite(series: Series) -> Series:
    kept = np.isfinite(series.y)
    return replace(series, x=series.x[kept], y=series.y[kept])


def _around(values: np.ndarray) -> tuple[float, float]:
    margin = np.ptp(values) / 20
    return values.min() - margin, values.max() + margin


def _look(series: Series) -> str:
    return "guide" if series.kind == "guide" else f"line.{colour(series.colour)}"


def _x_axis(x: Axis, floor: int, name: str) -> list[Element]:
    parts = [tag("line.axis", x1=x(x.low), x2=x(x.high), y1=floor, y2=floor)]
    for tick in x.ticks:
        parts.append(tag("line.axis", x1=x(tick), x2=x(tick), y1=floor, y2=floor + 4))
        parts.append(tag("text", x.label(tick), x=x(tick), y=floor + 16))
    return [*parts, tag("text", name, x=x((x.low + x.high) / 2), y=floor + 31)]


def _card(
    title: str,
    unit: str,
    width: int,
    floor: int,
    parts: list[Element],
    *keys: Child,
    last: str | None = None,
) -> Element:
    caption = tag("figcaption", tag("b", title), tag("span.note", unit))
    if last:
        caption.append(tag("span.last", last, title="At the end"))
    picture = tag("svg", *parts, viewBox=f"0 0 {width} {floor + 36}", role="img", aria_label=title)
    kind = "figure.card.wide.scrolls" if width == _WIDE else "figure.card"
    return tag(kind, caption, picture, tag("div.keys", *keys) if keys else None)
