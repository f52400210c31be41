"""Dotted settings, laid onto a simulator's own config."""

import copy
import difflib
import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass
from numbers import Number
from typing import Any

from gaitway.env.tree import by_path
from gaitway.errors import GaitwayError, InputError


def given_in(settings: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted path. "None" is null, as Hydra's users type it."""
    return {path: None if value == "None" else value for path, value in by_path(settings)}


def keywords(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` with dotted keys made into nested dicts."""
    nested: dict[str, Any] = {}
    for path, value in given_in(settings).items():
        *parents, last = path.split(".")
        node = nested
        for parent in parents:
            node = node.setdefault(parent, {})
            if not isinstance(node, dict):
                raise InputError(f"env.{path}: {parent} is also given a value of its own")
        node[last] = copy.deepcopy(value)
    return nested


def find(config: Any, path: str) -> tuple[Any, str, Any]:
    """What holds the setting at `path`, its name there, and its value."""
    holder, node, names = None, config, path.split(".")
    for depth, name in enumerate(names):
        known = node if isinstance(node, dict) else getattr(node, "__dict__", {})
        is_keyword = depth == len(names) - 1 > 0 and names[-2] == "params"
        is_new = is_keyword and name not in known and _takes(holder, name)
        if name.startswith("_") or (name not in known and not is_new):
            public = [key for key in map(str, known) if not key.startswith("_")]
            near = difflib.get_close_matches(name, public, 1)
            hint = (
                f'Did you mean "{near[0]}"?' if near else f"It has: {', '.join(public) or 'none'}."
            )
            where = ".".join(["env", *names[:depth]])
            raise InputError(f'{where}: has no setting "{name}". {hint}')
        holder, node = node, known.get(name)
    return holder, names[-1], node


def _is_like(old: Any, value: Any) -> bool:
    if isinstance(old, dict) or is_dataclass(old):
        return value == {}
    kinds = (kind for kind in (bool, Number, str, (list, tuple)) if isinstance(old, kind))
    return isinstance(value, next(kinds, object))


def _takes(term: Any, name: str) -> bool:
    """Whether a term's function has a keyword that its `params` leave at its default."""
    func = getattr(term, "func", None)
    func = func.__call__ if inspect.isclass(func) else func
    return callable(func) and name in inspect.signature(func).parameters


def lay_onto(config: Any, settings: Mapping[str, Any], decided: Mapping[str, str]) -> None:
    """Set each path in place. A misspelt one, or a value of another kind, is refused."""
    for path, value in given_in(settings).items():
        if path in decided:
            raise InputError(f"env.{path}: cannot be given: {decided[path]}")
        holder, name, old = find(config, path)
        if value is not None and not _is_like(old, value):
            shown = (
                "holds settings" if isinstance(old, dict) or is_dataclass(old) else f"is {old!r}"
            )
            raise InputError(f"env.{path}: {shown}, and cannot be {value!r}")
        value = tuple(value) if isinstance(old, tuple) and value else copy.deepcopy(value)
        if not isinstance(holder, dict):
            setattr(holder, name, value)
        elif value is None and hasattr(old, "__dict__"):
            del holder[name]
        else:
            holder[name] = value


def require_known(id: str, known: Iterable[str], simulator: str) -> None:
    if id not in (ids := list(known)):
        near = ", ".join(difflib.get_close_matches(id, ids, 3))
        raise InputError(f'{simulator} has no task "{id}".' + f" The nearest: {near}." * bool(near))


@contextmanager
def trying(id: str, settings: Mapping[str, Any] | None) -> Iterator[None]:
    """Simulators refuse a setting with errors of every kind. If none is given, it is a fault."""
    try:
        yield
    except Exception as error:
        if isinstance(error, GaitwayError) or not settings:
            raise
        given = ", ".join(f"env.{path}" for path in given_in(settings))
        reason = " ".join(repr(error).split())[:400]
        raise InputError(f"cannot make {id} with {given}: {reason}") from error
