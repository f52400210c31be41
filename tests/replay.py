"""A GPU's ways, on CPU tensors.

Inside `as_on_a_gpu()` no tensor `is_cpu`, which is the one thing that gaitway asks before it takes
a short cut through the host. A `Graph` is captured and replayed as on CUDA: capturing changes
nothing, and a replay runs the recorded torch calls on the recorded memory, with no other Python.
"""

from contextlib import contextmanager, nullcontext
from functools import wraps

import numpy as np
import pytest
import torch
from torch import Tag, Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes, _get_current_dispatch_mode

from gaitway import graphs, launches
from gaitway.launches import Launches, tensors_in
from gaitway.sim.cpu import CpuBackend

_TO_HOST = {"tolist", "numpy", "cpu", "__array__", "__repr__"}
_FROM_HOST = {"tensor", "as_tensor", "asarray", "new_tensor"}
_FACTORIES = {"zeros", "ones", "full", "empty", "arange", "linspace", "eye"}
_FACTORIES |= {"rand", "randn", "randint", "randperm"}
_READS, _WRITES = ("output", "ray"), ("touch", "derive", "step", "reset")


def _address(tensor):
    return tensor.untyped_storage().data_ptr()


def _bytes(storage):
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)


def _pinned_down(tree):
    """The same memory, under shapes that nobody can change."""
    if isinstance(tree, dict):
        return {key: _pinned_down(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [_pinned_down(value) for value in tree]
    if not isinstance(tree, Tensor):
        return tree
    alias = torch.empty(0, dtype=tree.dtype, device="cpu")
    return alias.set_(tree.untyped_storage(), tree.storage_offset(), tree.shape, tree.stride())


class _HostCalls(TorchFunctionMode):
    """What crosses to or from a GPU, but is nothing to dispatch on a CPU."""

    def __init__(self, watcher):
        super().__init__()
        self.watcher = watcher

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if _get_current_dispatch_mode() is self.watcher:
            data = args[-1] if args else None
            if name in _TO_HOST:
                self.watcher.refuse(f"copies to the host, with {name}()")
            elif name in _FROM_HOST and not isinstance(data, Tensor):
                self.watcher.refuse(f"copies from the host, with {name}(...)")
            elif name in _FACTORIES and kwargs.get("device") is None and args[:1] != ((),):
                self.watcher.refuse(f"makes a tensor on the CPU, with {name}(...)")
            elif any(isinstance(value, np.ndarray) for value in args):
                self.watcher.refuse(f"gives {name} a NumPy array")
        return func(*args, **kwargs)


class Watcher(Launches):
    """Also knows which CPU tensors would be on the host, and records while a capture is on."""

    tape = None

    def __init__(self, before=None, doing=str):
        super().__init__(before, doing)
        self._numbers, self._host_calls, self._depth = {}, _HostCalls(self), 0

    def __enter__(self):
        self._depth += 1
        if self._depth == 1:
            self._host_calls.__enter__()
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._depth -= 1
        if self._depth == 0:
            self._host_calls.__exit__(*error)

    def is_on_host(self, tensor):
        return _address(tensor) in self._numbers

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.lift_fresh.default and not args[0].dim():  # as in x[0] = 1.0
            self._numbers[_address(args[0])] = args[0]
        with torch._C.DisableTorchFunction():
            return super().__torch_dispatch__(func, types, args, kwargs)

    def launch(self, name, func, args, kwargs):
        return super().launch(name, self.tape.recording(func) if self.tape else func, args, kwargs)


class _Tape:
    def __init__(self):
        self.calls, self.made, self.overwritten = [], {}, {}

    def recording(self, func):
        def record(*args, **kwargs):
            given = {_address(tensor) for tensor in tensors_in([args, kwargs])}
            for tensor in tensors_in(self._written(func, args, kwargs)):
                storage = tensor.untyped_storage()
                if storage.data_ptr() not in self.made.keys() | self.overwritten.keys():
                    self.overwritten[storage.data_ptr()] = storage, _bytes(storage).clone()
            result = getattr(func, "stand_in", func)(*args, **kwargs)
            outputs = [x if _address(x) not in given else None for x in tensors_in(result)]
            self.made |= {_address(x): x.untyped_storage() for x in outputs if x is not None}
            if Tag.inplace_view not in getattr(func, "tags", ()):
                self.calls.append((func, *map(_pinned_down, (args, kwargs, outputs))))
            return result

        return record

    @staticmethod
    def _written(func, args, kwargs):
        arguments = func._schema.arguments if hasattr(func, "_schema") else []
        values = dict(zip((argument.name for argument in arguments), args, strict=False)) | kwargs
        return [values.get(a.name) for a in arguments if a.alias_info and a.alias_info.is_write]

    @torch.inference_mode()
    def undo(self):
        for storage, saved in reversed(self.overwritten.values()):  # some overlap
            _bytes(storage).copy_(saved)
        for storage in self.made.values():  # NaN, or -1
            _bytes(storage).fill_(255)

    @torch.inference_mode()
    def replay(self):
        for func, args, kwargs, outputs in self.calls:
            for output, new in zip(outputs, tensors_in(func(*args, **kwargs)), strict=True):
                if output is not None:
                    output.copy_(new)


class _Device:
    launches = Watcher

    def __init__(self, device):
        self.aside = nullcontext

    def capture(self, work, generators):
        states = [(each, each.get_state()) for each in (torch.default_generator, *generators)]
        tape = Watcher.tape = _Tape()
        try:
            work()
        finally:
            Watcher.tape = None
            tape.undo()
            for generator, state in states:
                generator.set_state(state)
        return tape.replay


def _opaque(method):
    """A back end's method as one launch. While it is captured, it does not run."""

    @wraps(method)
    def call(backend, *args, **kwargs):
        watcher = _get_current_dispatch_mode()
        if not isinstance(watcher, Watcher):
            return method(backend, *args, **kwargs)
        results = backend.__dict__.setdefault("last_results", {})
        key = method.__name__, repr([getattr(x, "shape", x) for x in (*args, *kwargs.values())])

        def run(*args, **kwargs):
            results[key] = method(backend, *args, **kwargs)
            return results[key]

        def stand_in(*args, **kwargs):
            copies = tuple(tensor.clone() for tensor in tensors_in(results[key]))
            return copies[0] if len(copies) == 1 else copies or None

        run.stand_in = stand_in
        with _disable_current_modes():
            return watcher.launch(method.__name__, run, args, kwargs)

    return call


def _unseen(method):
    @wraps(method)
    def call(*args, **kwargs):
        with _disable_current_modes():
            return method(*args, **kwargs)

    return call


@contextmanager
def as_on_a_gpu(strict=True):
    """Make and use envs and graphs inside it. If `strict`, one that stays eager fails the test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tensor, "is_cpu", False)
        patch.setitem(graphs.DEVICES, "cpu", _Device)
        patch.setattr(launches, "_HIDDEN", (*launches._HIDDEN, __file__))
        for name in _READS + _WRITES:
            patch.setattr(CpuBackend, name, _opaque(getattr(CpuBackend, name)))
        for name in "state", "trace", "parameter":
            patch.setattr(CpuBackend, name, _unseen(getattr(CpuBackend, name)))
        if strict:
            patch.setattr(graphs.Graph, "give_up", lambda graph, fault: pytest.fail(fault))
        try:
            yield
        finally:
            patch.undo()
            if "is_cpu" in vars(Tensor):
                del Tensor.is_cpu


@contextmanager
def never_waiting():
    """Fails if anything inside it would wait for a GPU, or copy from the host."""
    with Watcher() as watcher:
        yield
    assert watcher.fault is None, watcher.fault
