"""The Python values that an env's step can reach. A CUDA graph would hold them fixed."""

import dis
import inspect
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import chain
from operator import is_
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

_PLAIN = bool, int, float, complex, str, bytes, type(None), np.generic
_INSTALLED = {"site-packages", "dist-packages"}
_LARGEST_ARRAY = 4096  # a larger one counts as changed only when it is replaced

Members = tuple[Iterable[Any], Iterable[Any]]
"""Names, and a live view of their values."""


class Snapshot:
    """Attributes, items, closures and globals, followed from `roots` by their dotted paths.

    It stops at the `unwatched` objects, and at those of installed packages that no root is from.
    """

    def __init__(self, roots: Mapping[str, Any], unwatched: Iterable[Any]) -> None:
        self._packages = {"gaitway", *(_package(getattr(x, "func", x)) for x in roots.values())}
        self._marks: dict[str, Any] = {}
        self._values: dict[str, Any] = {}
        self._views: list[Iterable[Any]] = []
        self._readings: list[tuple[Callable[[], Any], Any]] = []
        self._dicts: dict[int, tuple[dict[Any, Any], dict[Any, Any]]] = {}
        seen, queue = set(map(id, unwatched)), deque(roots.items())
        while queue:
            path, value = queue.popleft()
            self._values[path], self._marks[path] = value, self._mark(value)
            if id(value) in seen or isinstance(value, (*_PLAIN, Tensor)):
                continue
            if not isinstance(value, tuple):  # whether equal tuples are one object is chance
                seen.add(id(value))
            for names, view in self._members(value):
                if not isinstance(view, tuple):
                    self._views.append(view)
                queue += ((f"{path}.{name}", x) for name, x in zip(names, view, strict=True))
        self._held = [*chain.from_iterable(self._views)]

    def is_current(self) -> bool:
        """Whether nothing was even assigned since. This is far cheaper than a new snapshot."""
        now = [*chain.from_iterable(self._views)]
        return (
            len(now) == len(self._held)
            and all(map(is_, now, self._held))
            and all(read() == reading for read, reading in self._readings)
        )

    def changes(self, before: "Snapshot") -> list[str]:
        """The paths whose values differ, shortest first."""
        ours, theirs = self._marks, before._marks
        return [path for path in ours | theirs if ours.get(path) != theirs.get(path)]

    def is_tensor(self, path: str) -> bool:
        return isinstance(self._values.get(path), Tensor)

    def assignments(self, before: "Snapshot") -> list[tuple[dict[Any, Any], Any, Any]]:
        """The attributes and dict items that were given other objects: dict, key and object."""
        return [
            (live, key, value)
            for address, (live, items) in self._dicts.items()
            if address in before._dicts
            for key, value in items.items()
            if before._dicts[address][1].get(key) is not value
        ]

    def _mark(self, value: Any) -> Any:
        """Something that is equal in two snapshots if the value, apart from its members, is."""
        if isinstance(value, _PLAIN):
            return repr(value)
        if read := _reader(value):
            self._readings.append((read, read()))
            return self._readings[-1][1]
        if isinstance(value, Iterator):  # how far it has got cannot be seen
            return object()
        return type(value) if isinstance(value, dict | list | tuple | deque) else id(value)

    def _members(self, value: Any) -> Iterator[Members]:
        if isinstance(value, dict):
            yield self._items(value)
        elif isinstance(value, list | tuple | deque):
            yield range(len(value)), value
        elif isinstance(value, partial):
            yield ["__func__", "args"], (value.func, value.args)
            yield self._items(value.keywords)
        elif isinstance(value, MethodType):
            yield ["__self__", "__func__"], (value.__self__, value.__func__)
        elif isinstance(value, staticmethod | classmethod | property):
            yield ["__func__"], (value.fget if isinstance(value, property) else value.__func__,)
        elif isinstance(value, FunctionType):
            if self._is_users(value):
                yield from self._reach_of(value)
        elif isinstance(value, type):
            if self._is_users(value):
                yield [*vars(value)], vars(value).values()
                yield (f"__base{n}__" for n, _ in enumerate(value.__bases__)), value.__bases__
        elif isinstance(value, SimpleNamespace | nn.Module) or self._is_followed(type(value)):
            slots = [
                name for name, _ in inspect.getmembers(type(value), inspect.ismemberdescriptor)
            ]
            slots = [name for name in slots if not name.startswith("__")]
            if slots:
                yield slots, _Some(lambda name: getattr(value, name, None), slots)
            yield self._items(getattr(value, "__dict__", {}))
            yield ["__class__"], (type(value),)

    def _items(self, live: dict[Any, Any]) -> Members:
        self._dicts[id(live)] = live, dict(live)
        return [*live], live.values()

    def _reach_of(self, function: FunctionType) -> Iterator[Members]:
        code, space = function.__code__, function.__globals__
        used, attributes = _names_in(code)
        yield used, _Some(space.get, used)
        for name in used:
            if isinstance(module := space.get(name), ModuleType) and self._is_users(module):
                yield (f"{name}.{x}" for x in attributes), _Some(vars(module).get, attributes)
        yield code.co_freevars, _Some(_contents, function.__closure__ or ())
        yield ["defaults", "keywords"], (function.__defaults__, function.__kwdefaults__)
        yield self._items(vars(function))

    def _is_followed(self, thing: Any) -> bool:
        package = _package(thing)
        if package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package in self._packages or _INSTALLED.isdisjoint(Path(file).parts)

    def _is_users(self, thing: Any) -> bool:
        """gaitway's own modules and classes hold nothing that changes."""
        return _package(thing) != "gaitway" and self._is_followed(thing)


class _Some:
    """A live view of what `read` gives for each of `keys`."""

    def __init__(self, read: Callable[[Any], Any], keys: Iterable[Any]) -> None:
        self._read, self._keys = read, keys

    def __iter__(self) -> Iterator[Any]:
        return map(self._read, self._keys)


def _reader(value: Any) -> Callable[[], Any] | None:
    """For a value that changes without being replaced, and has no members to follow."""
    if isinstance(value, Tensor):
        return (lambda: repr(value.item())) if value.is_cpu and not value.dim() else None
    if isinstance(value, np.ndarray) and value.size <= _LARGEST_ARRAY:
        return value.tobytes
    if isinstance(value, set):
        return value.copy
    if isinstance(value, np.random.Generator):
        return lambda: repr(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return lambda: value.get_state(legacy=False)["state"]["pos"]
    return value.getstate if type(value) is random.Random else None


def _package(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return (name or "builtins").partition(".")[0]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # its variable has no value yet
        return None


@cache
def _names_in(code: CodeType) -> tuple[list[str], list[str]]:
    """The globals that some code uses, and all of its names."""
    used = {step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")}
    names = set(code.co_names)
    for inner in filter(inspect.iscode, code.co_consts):
        used.update(_names_in(inner)[0])
        names.update(_names_in(inner)[1])
    return sorted(used), sorted(names)
