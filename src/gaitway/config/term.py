"""A term: a function or class, with values for its keyword-only arguments."""

import copy
import hashlib
import importlib
import importlib.util
import inspect
import re
import sys
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any, Self

from gaitway.config.names import suggest
from gaitway.config.trust import check_own
from gaitway.config.values import expand_path
from gaitway.errors import InputError, UntrustedError

REQUIRED: Any = inspect.Parameter.empty

_BUILT_IN = "gaitway.terms"  # its terms go by their bare names
_FILE_MODULE = "gaitway_file_"


@dataclass(frozen=True)
class Setting:
    """A setting's type and default, as its signature gives them."""

    annotation: Any
    default: Any


@cache
def settings_of(func: Callable[..., Any]) -> dict[str, Setting]:
    """The keyword-only arguments of a function or class."""
    found = {}
    target = inspect.unwrap(func.__init__ if inspect.isclass(func) else func)
    namespace = getattr(target, "__globals__", {})
    for name, parameter in inspect.signature(target).parameters.items():
        if parameter.kind is not parameter.KEYWORD_ONLY:
            continue
        annotation = parameter.annotation
        if annotation is REQUIRED:
            annotation = _annotation_for(parameter.default)
        # Resolved one at a time: the annotation of `env` is often imported for type checkers only.
        holder = type("Holder", (), {"__annotations__": {name: annotation}})
        found[name] = Setting(typing.get_type_hints(holder, namespace)[name], parameter.default)
    return found


def _annotation_for(default: Any) -> Any:
    if isinstance(default, bool | str):
        return type(default)
    return {float: float, int: int | float, tuple: tuple | Any}.get(type(default), Any)


class Term:
    """Records `func` and its settings, so that a task can be changed and saved before it is built.

    Whatever follows `*` in the signature of `func` is a setting. A subclass adds the settings that
    a manager owns, such as a reward's weight, as the signature of `options`.
    """

    def __init__(self, func: Callable[..., Any], /, **values: Any) -> None:
        if not callable(func):
            raise InputError(f"a term needs a function or a class, not {func!r}")
        self.func = func
        self.values = values

    @staticmethod
    def options() -> None:
        """A plain term has no settings but its function's."""

    @property
    def settings(self) -> dict[str, Setting]:
        own, options = settings_of(self.func), settings_of(type(self).options)
        for name in own.keys() & {*options, "func"}:
            raise InputError(
                f'{self.name}() has a setting "{name}", a name that {type(self).__name__} reserves'
            )
        return own | options

    @property
    def name(self) -> str:
        return getattr(self.func, "__name__", type(self.func).__name__)

    def __getitem__(self, setting: str) -> Any:
        return self.values.get(setting, self.settings[setting].default)

    def replace(self, **values: Any) -> Self:
        """A copy with other values."""
        other = copy.copy(self)
        other.values = self.values | values
        return other

    def build(self, *args: Any) -> Any:
        """An instance of a class, or a function with its settings bound."""
        own = settings_of(self.func)
        keywords = {name: value for name, value in self.values.items() if name in own}
        bound = partial(self.func, **keywords)
        if not inspect.isclass(self.func):
            return bound
        check_call(bound, *(type(arg).__name__ for arg in args))
        return bound(*args)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        values = "".join(f", {name}={value!r}" for name, value in self.values.items())
        return f"{type(self).__name__}({self.name}{values})"


def check_call(func: Any, *arguments: str) -> None:
    """Refuse a term that cannot be called as its place in the task will call it."""
    try:
        inspect.signature(func).bind(*arguments)
    except TypeError as error:
        named = getattr(func, "func", func)
        name = getattr(named, "__name__", type(named).__name__)
        raise InputError(
            f"here, {name} is called with ({', '.join(arguments)}), which it cannot take "
            f"({error if callable(func) else 'it is not callable'}). Settings come after a `*`"
        ) from None


@contextmanager
def at(path: str, separator: str = ".") -> Iterator[None]:
    """Put `path` in front of the place that an `InputError` names."""
    try:
        yield
    except InputError as error:
        names_place = re.match(r"[\w.\-]+: ", str(error))
        joined = f"{path}{separator if names_place else ': '}{error}" if path else str(error)
        raise (UntrustedError if isinstance(error, UntrustedError) else InputError)(
            joined
        ) from None


def function_name(func: Callable[..., Any]) -> str:
    """The name under which `find_function` finds `func`."""
    module = getattr(func, "__module__", "")
    name = getattr(func, "__qualname__", type(func).__qualname__)
    if getattr(importlib.import_module(_BUILT_IN), name, None) is func:
        return name
    if module.startswith(_FILE_MODULE):
        module = str(sys.modules[module].__file__)
    return f"{module}:{name}"


def find_function(name: str) -> Callable[..., Any]:
    """A built-in term by its name, or any callable as `module:name` or `file.py:name`."""
    source, _, attribute = name.rpartition(":")
    if source.startswith(".") and not source.endswith(".py"):
        raise InputError(f'cannot import "{source}": name a module in full, or a .py file')
    check_own(source or _BUILT_IN, name)
    try:
        if source.endswith(".py"):
            module = _import_file(expand_path(source).resolve())
        else:
            module = importlib.import_module(source or _BUILT_IN)
    except ImportError as error:
        raise InputError(f'cannot import "{source}": {error}') from None
    try:
        found = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        found = None
    if not callable(found):
        valid = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise InputError(
            f'{source or _BUILT_IN} has no function or class "{attribute}". '
            + suggest(attribute, valid, "names")
        )
    check_own(getattr(found, "__module__", None) or "", name)  # or what a module of ours imports
    return found


def _import_file(path: Path) -> Any:
    name = _FILE_MODULE + hashlib.sha256(bytes(path)).hexdigest()[:16]
    if name not in sys.modules:
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        if str(path.parent) not in sys.path:  # for the modules beside it, as a script has
            sys.path.append(str(path.parent))
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
