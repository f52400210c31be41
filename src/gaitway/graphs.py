"""Work that is done over and over on a GPU, captured once and replayed as a CUDA graph."""

import logging
import os
import pickle
import random
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from gaitway.garbage import no_collection
from gaitway.launches import Launches

logger = logging.getLogger("gaitway")

T = TypeVar("T")

EAGER_CALLS = 3
"""Calls before the one that is captured. The first may set things up, and the rest are watched."""


class Cuda:
    """What a `Graph` asks of its device."""

    launches = Launches

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """On the stream that captures, where autograd and cuBLAS must have run before."""
        with torch.cuda.device(self._device):
            main = torch.cuda.current_stream()
            self._stream.wait_stream(main)
            try:
                with torch.cuda.stream(self._stream):
                    yield
            finally:
                main.wait_stream(self._stream)

    def capture(
        self, work: Callable[[], None], generators: Iterable[torch.Generator]
    ) -> Callable[[], None]:
        """Run `work` with no effect on the device. Returns what gives it that effect."""
        graph = torch.cuda.CUDAGraph()
        with torch.inference_mode(False):  # the generators' counters are written in any mode
            for generator in generators:
                if generator.device.type == "cuda":
                    graph.register_generator_state(generator)
        torch.cuda.synchronize(self._device)
        torch.cuda.empty_cache()  # a capture can neither use nor free what the eager calls left
        with _undisturbed():
            _begin(graph)
            try:
                work()
            except BaseException:
                with suppress(RuntimeError):  # the work's own error says more
                    _end(graph)
                raise
            _end(graph)
        return graph.replay


DEVICES: dict[str, type[Cuda]] = {"cuda": Cuda}


class Graph(Generic[T]):
    """Calling it gives the result of `work()`, whose tensors are valid until the next call.

    On CUDA, later calls replay the first calls' kernels, and run no Python. So `work` must take
    its inputs from tensors that are written in place, and keep its state in such tensors. Work
    that is seen not to, or to wait for the host, is reported once and stays eager.

    `doing` names the part of the work that is running, for that report. With `GAITWAY_GRAPHS=0` in
    the environment, all work stays eager.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[], T],
        device: str | torch.device,
        doing: Callable[[], str] = str,
    ) -> None:
        self.name, self._work, self._doing = name, work, doing
        device = torch.device(device)
        is_wanted = device.type in DEVICES and os.environ.get("GAITWAY_GRAPHS") != "0"
        self._device = DEVICES[device.type](device) if is_wanted else None
        self.fault: str | None = None
        """Why it stays eager, if it does."""
        self.discard()

    @property
    def is_captured(self) -> bool:
        return self._replay is not None

    @property
    def is_wanted(self) -> bool:
        """False if it will always be eager."""
        return self._device is not None

    def discard(self) -> None:
        """Forget the capture, after a change to anything in Python that the work depends on."""
        self._replay: Callable[[], None] | None = None
        self._result: Any = None
        self._seen: Launches | None = None
        self._calls = 0

    def give_up(self, fault: str) -> None:
        """Stay eager from now on, and say why."""
        if self.fault is None:
            logger.warning("%s runs without a CUDA graph, and so more slowly: %s", self.name, fault)
            self.fault = fault
        self._device = None
        self.discard()

    def __call__(self) -> T:
        if self._device is not None and self._replay is None:
            with self._device.aside():
                self._calls += 1
                if self._calls == 1:
                    return self._work()
                if self._calls <= EAGER_CALLS:
                    return self._rehearse(self._device)
                self._capture(self._device)
        if self._replay is None:
            return self._work()
        self._replay()
        return self._result

    def _rehearse(self, device: Cuda) -> T:
        launches, luck = device.launches(self._seen, self._doing), _luck()
        self._calls -= 1  # a call that raises shows nothing
        result = self._watched(launches)
        self._calls += 1
        self._seen = launches
        if launches.fault:
            self.give_up(launches.fault)
        elif luck != _luck():
            self.give_up("it draws from Python's or NumPy's random numbers")
        return result

    def _capture(self, device: Cuda) -> None:
        launches = device.launches(self._seen, self._doing)

        def work() -> None:
            self._result = self._watched(launches)

        try:
            replay = device.capture(work, self._seen.generators.values() if self._seen else ())
        except Exception as error:  # if the fault is the work's own, the eager call raises it
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            frames = reversed(list(traceback.walk_tb(error.__traceback__)))
            launches.refuse(f"failed while it was captured ({cause})", frames)
        if launches.fault:
            self.give_up(launches.fault)
        else:
            self._replay, self._seen = replay, launches

    def _watched(self, launches: Launches) -> T:
        with launches:
            result = self._work()
        launches.finish()
        return result


def _luck() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A wait raises before CUDA sees it, and no old graph is freed. Either spoils a capture."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(), no_collection():
        warnings.filterwarnings("ignore", "Synchronization debug mode|The CUDA Graph is empty")
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(mode)


def _begin(graph: torch.cuda.CUDAGraph) -> None:
    with torch.inference_mode(False):
        graph.capture_begin(capture_error_mode="thread_local")  # NCCL's threads may go on


def _end(graph: torch.cuda.CUDAGraph) -> None:
    try:
        graph.capture_end()
    except RuntimeError:
        # Torch's generator is left expecting a capture, until one ends well.
        empty = torch.cuda.CUDAGraph()
        _begin(empty)
        empty.capture_end()
        raise
