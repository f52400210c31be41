"""Checking a value against a setting's type, and writing it back as plain data."""

import math
import numbers
import os
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from gaitway.config.names import suggest
from gaitway.errors import InputError

# Files that ship in these packages are saved under a prefix, so a run outlives its installation.
_PACKAGES = {f"{name}://": Path(str(files(name))) for name in ("gaitway", "gymnasium")}

_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
    type(None): "null",
}


@dataclass(frozen=True)
class Typed:
    """A value from the command line: what it means as YAML, or else the text as it was typed."""

    parsed: Any
    text: str


class _MismatchError(Exception):
    pass


def coerce(value: Any, annotation: Any, folder: Path | None = None) -> Any:
    """`value` as the type `annotation`. A relative path starts at `folder`."""
    readings = [value.parsed, value.text] if isinstance(value, Typed) else [value]
    for reading in readings:
        try:
            return _coerce(reading, annotation, folder or Path())
        except (_MismatchError, OverflowError):
            continue
    shown = readings[0]
    if typing.get_origin(annotation) is Literal and isinstance(shown, str):
        choices = map(str, typing.get_args(annotation))
        raise InputError(f'"{shown}" is not a choice. {suggest(shown, choices, "choices")}')
    raise InputError(f"expected {_describe(annotation)}, not {repr(shown)[:200]}")


def _coerce(value: Any, annotation: Any, folder: Path) -> Any:
    origin, args = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        for option in args:
            try:
                return _coerce(value, option, folder)
            except _MismatchError:
                continue
    elif origin is Literal:
        if value in args:
            return value
    elif origin in (int, float):
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            if origin is int and (isinstance(value, numbers.Integral) or value % 1 == 0):
                return int(value)  # type: ignore[call-overload]
            if origin is float and not math.isnan(value):
                return float(value)
    elif origin is Path:
        for prefix, package in _PACKAGES.items():
            if isinstance(value, str) and value.startswith(prefix):
                return package / value.removeprefix(prefix)
        if isinstance(value, str | Path) and value:
            # Links are kept: the meshes of a robot file are beside the link.
            return (folder / expand_path(value)).absolute()
    elif origin in (tuple, list, Sequence):
        if isinstance(value, list | tuple):
            fixed = origin is tuple and args and args[-1] is not ...
            kinds = args if fixed else (args[:1] or (Any,)) * len(value)
            if len(kinds) == len(value):
                items = (_coerce(*pair, folder) for pair in zip(value, kinds, strict=True))
                return list(items) if origin is list else tuple(items)
    elif origin in (dict, Mapping):
        if isinstance(value, Mapping):
            keys, kind = args or (Any, Any)
            return {_coerce(k, keys, folder): _coerce(v, kind, folder) for k, v in value.items()}
    elif origin is Any or not isinstance(origin, type) or isinstance(value, origin):
        return value
    raise _MismatchError


def _describe(annotation: Any) -> str:
    origin, args = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(_describe, args))
    if origin is Literal:
        return " or ".join(f'"{choice}"' for choice in args)
    if origin is tuple and args and args[-1] is not ...:
        return f"[{', '.join(map(_describe, args))}]"
    if origin in (tuple, list, Sequence):
        return f"[{_describe(args[0])}, ...]" if args else "a list"
    if origin in (dict, Mapping):
        return f"{{name: {_describe(args[1])}}}" if args else "a mapping"
    return _NAMES.get(origin, getattr(origin, "__name__", str(origin)))


def expand_path(path: str | Path) -> Path:
    """With `~` as the home folder. Unlike pathlib's, this leaves an unknown `~name` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def plain(value: Any) -> Any:
    """`value` as YAML and JSON can hold it."""
    if isinstance(value, Path):
        for prefix, package in _PACKAGES.items():
            if value.is_relative_to(package):
                return prefix + value.relative_to(package).as_posix()
        return str(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise InputError(
        f"a {type(value).__name__} cannot be saved in a config: use numbers, text, lists and dicts"
    )
