"""Running Warp's kernels in order with torch's, and never one by one from Python."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
import warp as wp

from gaitway.garbage import no_collection


class Jobs:
    """A job is a function that only launches Warp's kernels, on memory that stays where it is.

    It is captured at its first run and replayed from then on, on a CPU too. While torch captures a
    CUDA graph, it becomes part of that graph instead.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graphs: dict[Hashable, Any] = {}
        self._joined: list[Any] = []  # these keep the kernels in torch's graphs loaded

    @property
    def is_torch_capturing(self) -> bool:
        if self._device.type != "cuda":
            return False
        with torch.cuda.device(self._device):
            return torch.cuda.is_current_stream_capturing()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Inside it, Warp allocates and launches on torch's current stream."""
        with self._on_device():  # first: it starts Warp, which wrapping a stream needs
            stream = None
            if self._device.type == "cuda":
                stream = _stream_of(torch.cuda.current_stream(self._device))
            # A wait for Warp's own stream, which is idle, would break a capture.
            with wp.ScopedStream(stream, sync_enter=False):
                yield

    def run(self, name: Hashable, job: Callable[[], None]) -> None:
        if self.is_torch_capturing:
            # Unless Warp knows of the capture, its solver's loop reads a condition on the host.
            with self.scope(), wp.ScopedCapture(external=True) as capture:
                job()
            self._joined.append(capture.graph)
            return
        if name not in self._graphs:
            # On Warp's own stream, since torch's default one cannot capture. Freeing an old graph
            # would spoil that.
            with self._on_device(), no_collection(), wp.ScopedCapture() as capture:
                job()
            self._graphs[name] = capture.graph
        with self.scope():
            wp.capture_launch(self._graphs[name])

    def forget(self) -> None:
        """Call before memory that jobs use is replaced or freed. It waits for the device."""
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        self._graphs.clear()

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        level = wp.config.log_level  # by default Warp prints a line for each kernel that it loads
        with (
            wp.ScopedLogLevel(wp.LOG_WARNING if level == wp.LOG_INFO else level),
            wp.ScopedDevice(str(self._device)),
        ):
            yield


@cache
def _stream_of(stream: torch.cuda.Stream) -> Any:
    """One for each, for good: Warp forgets a stream when any of its wrappers is freed."""
    return wp.stream_from_torch(stream)
