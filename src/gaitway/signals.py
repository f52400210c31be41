"""Ctrl-C and SIGTERM, held back until the run can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupted(KeyboardInterrupt):
    """Raised for SIGINT and SIGTERM. The shell's exit code is 128 plus `number`."""

    def __init__(self, number: int, message: str = "") -> None:
        super().__init__(message)
        self.number = number


@contextmanager
def deferred_signals(repeats: bool = False) -> Iterator[list[int]]:
    """Gives a list with the first signal. A second interrupts at once, unless one `repeats`."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        received.append(number)
        if len(received) > 1 and not repeats:
            raise Interrupted(number)

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
