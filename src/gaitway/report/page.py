"""The parts of a page. They are built as elements, so that a user's text can only be text."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree.ElementTree import Element, tostring

from gaitway.report.record import ABSENT
from gaitway.runs.outputs import mark_of

Child: TypeAlias = Element | str | None

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_VERDICT_KINDS = {"Passed": "good", "Not passed": "bad"}


def tag(selector: str, /, *children: Child, **attributes: Any) -> Element:
    """`selector` is a name, then any classes after dots. None is left out of the children."""
    name, *classes = selector.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        text = f"{value:.1f}" if isinstance(value, float) else str(value)
        element.set(key.replace("_", "-"), text)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + child
        elif child:
            element.text = (element.text or "") + child
    return element


def document(command: str, title: str, *body: Child) -> bytes:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("link", rel="icon", href="data:,"),  # or a browser asks the server for one
        tag("style", Path(__file__).with_name("style.css").read_text(encoding="utf-8")),
    )
    text = tostring(tag("html", head, tag("body", *body), lang="en"), "unicode", method="html")
    opening = f"<!doctype html>\n<!-- {mark_of(command)} -->\n"
    return (opening + text).encode(errors="backslashreplace")


def section(title: str, note: str, *content: Child) -> Element | None:
    """Nothing, if it has no content."""
    if all(part is None for part in content):
        return None
    return tag("section", tag("h2", title), tag("p.note", note) if note else None, *content)


def grid(*cards: Element | None) -> Element | None:
    return tag("div.grid", *cards) if any(card is not None for card in cards) else None


def table(head: Sequence[Child], rows: Iterable[Sequence[Child]], kind: str = "text") -> Element:
    body = (
        tag("tr", tag("th", row[0], scope="row"), *(tag("td", x) for x in row[1:])) for row in rows
    )
    heading = tag("thead", tag("tr", *(tag("th", name, scope="col") for name in head)))
    return tag("div.card.scrolls", tag(f"table.{kind}", heading, tag("tbody", *body)))


def badge(verdict: str) -> Element:
    return tag(f"span.badge.{_VERDICT_KINDS.get(verdict, 'plain')}", verdict)


def setting(value: Any) -> Element:
    if value is ABSENT:
        return tag("span.note", "absent")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if len(text) <= 120:
        return tag("code", text)
    return tag("details", tag("summary", tag("code", f"{text[:48]}…")), tag("code", text))


def number(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "\N{EN DASH}" if value is None else str(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
