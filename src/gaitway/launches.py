"""Watching what one call gives a GPU to do, to learn whether a graph could do it instead.

A graph repeats the same kernels on the same memory with the same numbers, and runs no Python. So
it can stand for a call that never waits for the host, and that launches what the call before did.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tag, Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_OURS, _TORCH = (f"{Path(file).parent}{os.sep}" for file in (__file__, torch.__file__))
_HIDDEN: tuple[str, ...] = _TORCH, __file__
_GRAPHS = str(Path(__file__).with_name("graphs.py"))
_CHECKED = {"_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "linalg_eig", "linalg_pinv"}
_TAKE_A_NUMBER = {"masked_fill", "index_fill"}  # even when it is given as a tensor
_PUTS = {"index_put", "_index_put_impl"}
_FROM_HOST = "copies from the host, as torch.tensor(...) and indexing by a list do"


class Launches(TorchDispatchMode):
    """Inside it, calls run as usual. `fault` is the first thing that a graph could not repeat."""

    def __init__(self, before: "Launches | None", doing: Callable[[], str]) -> None:
        super().__init__()
        self.fault: str | None = None
        self.generators: dict[int, torch.Generator] = {}
        # Holding these keeps their addresses from being used again, and a graph's inputs alive.
        self.inputs: dict[int, Any] = {}
        self._made: dict[int, int] = {}
        self._launches: list[Any] = []
        self._before, self._doing = before, doing

    def is_on_host(self, tensor: Tensor) -> bool:
        return tensor.is_cpu

    def refuse(self, cause: str, frames: Iterable[tuple[FrameType, int]] | None = None) -> None:
        """Note a fault, with the place in `frames` (innermost first) or in the present call."""
        if self.fault is None:
            place = _place(_stack() if frames is None else frames)
            self.fault = f"{' at '.join(filter(None, [self._doing(), place])) or 'it'} {cause}"

    def finish(self) -> None:
        if self._before and len(self._before._launches) > len(self._launches):
            self.fault = self.fault or "it does less than in the call before"
        self._before = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_made_of_others(func):
            with self:  # in inference mode these come whole, and hide the calls that they make
                return func._op_dk(_COMPOSITE, *args, **kwargs)
        name = func.overloadpacket.__name__
        if cause := self._wait(name.rstrip("_"), func, args, kwargs):
            self.refuse(cause)
        if func.is_view or func.namespace == "profiler":
            return func(*args, **kwargs)
        return self.launch(name, func, args, kwargs)

    def launch(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        is_like = name.endswith("_like") or name.startswith("new_")  # which read no values
        read = [args[0].shape, args[0].dtype, *args[1:]] if is_like else args
        place, launch = len(self._launches), (name, self._describe([read, [*kwargs.items()]]))
        self._launches.append(launch)
        if self._before and self._before._launches[place : place + 1] != [launch]:
            self.refuse(
                f"does not repeat the call before (in {name}): it depends on something that Python "
                "changes, such as a counter, a random number or a tensor that is replaced"
            )
        given = {_address(tensor) for tensor in tensors_in([args, kwargs])}
        result = func(*args, **kwargs)
        for tensor in tensors_in(result):
            if _address(tensor) not in given:
                self._made[_address(tensor)] = place
        return result

    def _describe(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._describe(part) for part in value]
        if isinstance(value, torch.Generator):
            self.generators[value._cdata] = value  # type: ignore[attr-defined]
            return value._cdata  # type: ignore[attr-defined]
        if not isinstance(value, Tensor):
            return repr(value)
        if not value.numel():
            return value.shape
        if self.is_on_host(value) and not value.dim():  # kernels take it as a number
            return repr(value.item())
        address = _address(value)
        if address not in self._made:
            self.inputs[address] = value.untyped_storage()
        source = self._made.get(address, address)
        return source, value.storage_offset(), value.shape, value.stride(), value.dtype

    def _wait(self, name: str, func: Any, args: Any, kwargs: Any) -> str | None:
        """Why this call would wait for the device or work on the host, if it would."""
        given = [tensor for tensor in tensors_in([args, kwargs]) if tensor.numel()]
        hosted = [tensor for tensor in given if self.is_on_host(tensor)]
        if name == "lift_fresh":
            return _FROM_HOST if given and not hosted else None
        if name == "copy" and len(hosted) == 1:
            is_queued = len(args) > 2 and args[2] and hosted[0].is_pinned()
            return None if is_queued else "copies between the host and the device"
        if name == "_to_copy" and kwargs.get("device", args[0].device) != args[0].device:
            return _FROM_HOST if hosted else "copies to the host, as cpu() and tolist() do"
        if not func.is_view and any(tensor.dim() for tensor in hosted):
            return f"uses a tensor that is on the CPU (in {name})"
        if len(hosted) == len(given):
            is_written = hosted and func._schema.is_mutable
            return f"changes a tensor that is on the CPU (in {name})" if is_written else None
        if name == "index" or name in _PUTS:
            indices = [index for index in args[1] if index is not None]
            masks = [index for index in indices if index.dtype in (torch.bool, torch.uint8)]
            if name in _PUTS and self.is_on_host(args[2]):
                is_fill = len(masks) == len(indices) == 1
                return None if is_fill else "puts a Python number at indices, which copies it"
            return "indexes by a boolean mask, which waits for the device" if masks else None
        if Tag.data_dependent_output in func.tags:
            return "reads a value on the host, as item(), float(), `if` and torch.equal do"
        is_sized = kwargs.get("output_size") is not None
        if Tag.dynamic_output_shape in func.tags and not is_sized:
            return f"calls {name}, which waits for the device to learn the result's size"
        if name in _CHECKED:
            return "calls torch.linalg, which waits for the device to check for errors"
        takes_a_number = name in _TAKE_A_NUMBER or name == "normal"
        if takes_a_number and isinstance(args[-1], Tensor) and len(args) > 1 and not hosted:
            return f"gives {name} a tensor, whose value it reads on the host"
        return None


def tensors_in(tree: Any) -> Iterator[Tensor]:
    if isinstance(tree, Tensor):
        yield tree
    elif isinstance(tree, list | tuple | dict):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from tensors_in(part)


def _is_made_of_others(func: Any) -> bool:
    """Not if it also has a kernel of its own, as SiLU's slope does, which an eager call runs."""
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    return has(func.name(), _COMPOSITE) and not has(func.name(), torch._C.DispatchKey.CPU)


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _stack() -> Iterator[tuple[FrameType, int]]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame, frame.f_lineno
        frame = frame.f_back


def _place(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The innermost line of the user's code inside the graph's work, or else of gaitway's."""
    places = []
    for frame, line in frames:
        file = frame.f_code.co_filename
        if file == _GRAPHS:
            break
        if not file.startswith(_HIDDEN):
            places.append(f"{file}:{line}")
    return min(places, key=lambda place: place.startswith(_OURS), default="")
