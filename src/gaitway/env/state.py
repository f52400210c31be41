"""The register of an env's state: what is cleared at a reset, saved, and copied between rows."""

from typing import Any

from torch import Tensor

from gaitway.errors import InputError
from gaitway.rows import as_array, put


class State:
    """Named tensors that are written in place for the life of an env."""

    def __init__(self) -> None:
        self._tensors: dict[str, Tensor] = {}
        self._per_row: list[Tensor] = []
        self._cleared: list[tuple[Any, float]] = []

    def add_shared(self, name: str, tensor: Tensor) -> Tensor:
        """Register state that belongs to no row."""
        if name in self._tensors:
            raise InputError(f'there is already a buffer called "{name}"')
        self._tensors[name] = tensor
        return tensor

    def add_rows(self, name: str, tensor: Tensor, fill: float | None = None) -> Tensor:
        """Register state with one row per env. A reset sets a row to `fill`, if one is given."""
        self._per_row.append(self.add_shared(name, tensor))
        if fill is not None:
            self._cleared.append((as_array(tensor), fill))
        return tensor

    def row_names(self) -> set[str]:
        """The names of the state that has one row per env."""
        per_row = set(map(id, self._per_row))
        return {name for name, tensor in self._tensors.items() if id(tensor) in per_row}

    def holds(self, value: object) -> bool:
        return any(value is tensor for tensor in self._tensors.values())

    def clear(self, mask: Tensor) -> None:
        if mask.is_cpu:  # as `put` does, finding the rows once for all
            rows = mask.numpy().nonzero()[0]
            for array, fill in self._cleared:
                array[rows] = fill
        else:
            for tensor, fill in self._cleared:
                put(tensor, mask, fill)

    def copy_rows(self, source: Tensor) -> None:
        for tensor in self._per_row:
            tensor.copy_(tensor[source])

    def save(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self._tensors.items()}

    def load(self, saved: dict[str, Tensor]) -> None:
        """Load all of `saved` or, if it does not fit, none of it."""
        for name in sorted(self._tensors.keys() | saved.keys()):
            there, here = (
                f"of shape {tuple(side[name].shape)}" if name in side else "absent"
                for side in (saved, self._tensors)
            )
            if here != there:
                raise InputError(
                    f'the saved state is not of this env: "{name}" is {there} there and {here} here'
                )
        for name, tensor in self._tensors.items():
            tensor.copy_(saved[name])
