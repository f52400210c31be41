"""Reading settings from somebody else without running the code that they name."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gaitway.errors import UntrustedError

_OWN = ("gaitway.terms.", "gaitway.tasks.", "gaitway.managers.", "gaitway.sim.")
_is_trusted = ContextVar("is_trusted", default=True)


@contextmanager
def untrusted() -> Iterator[None]:
    """Inside it, a name may only be that of one of gaitway's own terms or tasks."""
    token = _is_trusted.set(False)
    try:
        yield
    finally:
        _is_trusted.reset(token)


def check_own(module: str, name: str) -> None:
    """Call before importing `module` for the sake of `name`, and before calling what it defines."""
    is_own = f"{module}.".startswith(_OWN) and not module.endswith(".py")
    if not (is_own or _is_trusted.get()):
        raise refusal(name)


def refusal(name: str) -> UntrustedError:
    return UntrustedError(
        f"{name!r} names code or a file outside gaitway, which opening a run does not load "
        "unasked. If you trust the run, add --trust, or in Python open Run(path, trust=True)"
    )
