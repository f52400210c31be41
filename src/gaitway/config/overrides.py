"""The dotted-path rule: the path to a setting is the names you can see, joined by dots.

A task is a tree. Its branches are dataclasses, terms, and dicts of those; its leaves are values.
"""

import dataclasses
import inspect
import typing
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from gaitway.config.names import suggest
from gaitway.config.term import REQUIRED, Setting, Term, at, find_function, function_name
from gaitway.config.values import Typed, coerce, plain
from gaitway.errors import InputError

Node = TypeVar("Node")


def apply(
    node: Node, overrides: Mapping[str, Any], folder: Path | None = None, *, exact: bool = False
) -> Node:
    """A copy of `node` with `overrides`, whose keys are dotted paths, nested dicts, or both.

    Relative paths start at `folder`. With `exact`, `overrides` lists every term, as a saved config
    does: the others are dropped.
    """
    return _Editor(folder, exact).edit(node, type(node), list(overrides.items()))


def validate(node: Node, kind: Any = None) -> Node:
    """`node` with each value checked against its type, and bare functions made into terms."""
    kind = kind or type(node)
    if not _is_branch(kind):
        return coerce(node, kind)
    if typing.get_origin(kind) is dict:
        if not isinstance(node, dict):
            raise InputError(f"expected a dict, not {node!r}")
        for name in node:
            if not isinstance(name, str) or not name or "." in name:
                raise InputError(f"{name!r} cannot be a name: it must be text without dots")
    elif issubclass(kind, Term):
        node = _as_term(node, kind)
    elif isinstance(node, Mapping):
        return _Editor(None, exact=False).edit(kind(), kind, list(node.items()))
    elif not isinstance(node, kind):
        raise InputError(f"expected {kind.__name__}(...), not {node!r}")
    checked = {}
    for name, (child, child_kind) in _children(node, kind).items():
        with at(name):
            if child is REQUIRED:
                raise InputError("this setting is needed, and has no default")
            checked[name] = validate(child, child_kind)
    return _rebuild(node, checked)


def describe(node: Any, kind: Any = None) -> Any:
    """Every setting under `node`, defaults included, as data that `apply` accepts."""
    kind = kind or type(node)
    if not _is_branch(kind):
        return plain(node)
    described = {"func": function_name(node.func)} if isinstance(node, Term) else {}
    for name, (child, child_kind) in _children(node, kind).items():
        with at(name):
            described[name] = describe(child, child_kind)
    return described


def flatten(node: Any, kind: Any = None, path: str = "") -> dict[str, Any]:
    """Every setting under `node` by its dotted path."""
    kind = kind or type(node)
    if not _is_branch(kind):
        return {path.removesuffix("."): plain(node)}
    flat = {f"{path}func": function_name(node.func)} if isinstance(node, Term) else {}
    for name, (child, child_kind) in _children(node, kind).items():
        flat |= flatten(child, child_kind, f"{path}{name}.")
    return flat


@cache
def _is_branch(kind: Any) -> bool:
    if typing.get_origin(kind) is dict:
        return _is_branch(typing.get_args(kind)[1])
    return inspect.isclass(kind) and (issubclass(kind, Term) or dataclasses.is_dataclass(kind))


@cache
def _fields(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _children(node: Any, kind: Any) -> dict[str, tuple[Any, Any]]:
    """The value and type of everything directly under a branch."""
    if isinstance(node, dict):
        return {name: (child, typing.get_args(kind)[1]) for name, child in node.items()}
    if not isinstance(node, Term):
        return {name: (getattr(node, name), hint) for name, hint in _fields(node.__class__).items()}
    settings: dict[str, Setting] = node.settings
    for name in node.values.keys() - settings.keys():
        raise _unknown(name, node, settings)
    return {name: (node[name], setting.annotation) for name, setting in settings.items()}


def _rebuild(node: Any, children: dict[str, Any]) -> Any:
    if isinstance(node, dict):
        return children
    if isinstance(node, Term):
        return node.replace(**children)
    return dataclasses.replace(node, **children)


def _as_term(node: Any, kind: type[Term]) -> Any:
    """`node` as the kind of term that its place needs."""
    if isinstance(node, kind):
        return node
    term = kind.__new__(kind)
    if isinstance(node, Term):
        Term.__init__(term, node.func, **node.values)
    else:
        Term.__init__(term, node)
    return term


def _unknown(name: str, node: Any, valid: Any) -> InputError:
    if isinstance(node, dict):
        hint = suggest(name, valid, "terms")
        return InputError(f'{name}: unknown term. {hint} To add a term, give its "func".')
    if isinstance(node, Term) and name in inspect.signature(node.func).parameters:
        return InputError(f"{name}: is no setting, since it is not after a `*` in {node.name}()")
    owner = f" of {node.name}()" if isinstance(node, Term) else ""
    return InputError(f"{name}: unknown setting{owner}. {suggest(name, sorted(valid), 'settings')}")


_WHOLE = ""  # the path of a change to a node itself, and not to something under it

_Changes = list[tuple[Any, Any]]


class _Editor:
    def __init__(self, folder: Path | None, exact: bool) -> None:
        self.folder, self.exact = folder, exact

    def edit(self, node: Any, kind: Any, changes: _Changes) -> Any:
        if not _is_branch(kind):
            return self.edit_value(node, kind, changes)
        for path, value in changes:
            if path == _WHOLE and _is_object(value):
                node = validate(value, kind)
            elif (
                path == _WHOLE
                and not self.exact
                and typing.get_origin(kind) is dict
                and self.lists_all(_parsed(value))
            ):
                node = {}
        grouped = self.group(changes, node, kind)
        if inspect.isclass(kind) and issubclass(kind, Term):
            node = self.choose_function(node, kind, grouped.pop("func", []))
            if "params" in grouped and "params" not in node.settings:
                with at("params"):
                    for name, inner in self.group(grouped.pop("params"), node, kind).items():
                        grouped.setdefault(name, []).extend(inner)
            if grouped.get("mode") == [(_WHOLE, "pre")] and "mode" not in node.settings:
                del grouped["mode"]  # as EmbodiChain says of a term that acts before the physics
        elif node is None:
            node = {} if typing.get_origin(kind) is dict else kind()
        children = _children(node, kind)
        edited = {name: child for name, (child, _) in children.items()}
        for name, inner in grouped.items():
            is_entry = isinstance(node, dict)
            if name not in children and not (is_entry and _adds_term(inner)):
                raise _unknown(name, node, children)
            if is_entry and any(path == _WHOLE and _parsed(v) is None for path, v in inner):
                if len(inner) > 1:
                    raise InputError(f"{name}: is both removed and changed")
                del edited[name]
                continue
            child, child_kind = children.get(name) or (None, typing.get_args(kind)[1])
            with at(name):
                edited[name] = self.edit(child, child_kind, inner)
        if self.exact and isinstance(node, dict):
            edited = {name: edited[name] for name in grouped if name in edited}
        return validate(_rebuild(node, edited), kind)

    def lists_all(self, section: Any) -> bool:
        """Whether terms are given as `func` and `params`, whose files list all that there are."""
        terms = section.items() if isinstance(section, Mapping) else []
        if not all(isinstance(term, Mapping) and "func" in term for _, term in terms):
            return False
        for name, term in terms:
            with at(str(name)):
                if (
                    "params" in term
                    and "params"
                    not in self.choose_function(None, Term, [(_WHOLE, term["func"])]).settings
                ):
                    return True
        return False

    def group(self, changes: _Changes, node: Any, kind: Any) -> dict[str, _Changes]:
        """Sort changes by the first name of their path."""
        grouped: dict[str, _Changes] = {}
        for path, value in changes:
            if path != _WHOLE:
                entries = [(path, value)]
            elif isinstance(_parsed(value), Mapping):
                entries = list(_parsed(value).items())
            elif _is_object(value):
                continue
            else:
                names = ", ".join(_children(node, kind)) if node else "func"
                raise InputError(f"holds settings ({names}), and cannot be {_parsed(value)!r}")
            for key, item in entries:
                name, _, rest = str(key).partition(".")
                grouped.setdefault(name, []).append((rest, item))
        return grouped

    def choose_function(self, node: Term | None, kind: type[Term], changes: _Changes) -> Term:
        if not changes:
            if node is None:
                raise InputError('a new term needs a "func"')
            return node
        with at("func"):
            func = _parsed(changes[-1][1])
            if not callable(func):
                name = self.edit_value(None, str, changes)
                if node is not None and name == function_name(node.func):
                    return node
                if self.folder and ".py:" in name:
                    name = str(self.folder / name)
                func = find_function(name)
        term = _as_term(func, kind)
        if node is not None:  # what the new function and the manager still take is kept
            term.values = {k: v for k, v in node.values.items() if k in term.settings}
        return term

    def edit_value(self, current: Any, kind: Any, changes: _Changes) -> Any:
        """A whole new value, or new entries of a mapping, whose keys may hold dots."""
        given: dict[str, Any] = {}
        for path, value in changes:
            if path in given and _parsed(given[path]) != _parsed(value):
                raise InputError(
                    f"is given twice, as {_parsed(given[path])!r} and as {_parsed(value)!r}"
                )
            given[path] = value
        if _WHOLE in given:
            current = coerce(given.pop(_WHOLE), kind, self.folder)
        if not given:
            return current
        if not isinstance(current, dict | None):
            raise InputError(f'is {plain(current)!r}, which has no entry "{next(iter(given))}"')
        entries = {key: _parsed(value) for key, value in given.items()}
        return coerce((current or {}) | entries, kind, self.folder)


def _parsed(value: Any) -> Any:
    return value.parsed if isinstance(value, Typed) else value


def _is_object(value: Any) -> bool:
    """Whether `value` is a whole branch, given from Python."""
    if isinstance(value, Typed):
        return False
    return isinstance(value, Term) or callable(value) or dataclasses.is_dataclass(value)


def _adds_term(changes: _Changes) -> bool:
    """Whether changes under a new name make a term. Without a `func`, the name is a typo."""
    for path, value in changes:
        if str(path).split(".")[-1] == "func" or _is_object(value):
            return True
        if isinstance(_parsed(value), Mapping) and _adds_term(list(_parsed(value).items())):
            return True
    return False
