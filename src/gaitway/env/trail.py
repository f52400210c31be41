"""A state and the actions since, from which any row's steps can be taken again."""

from typing import Any

import torch
from torch import Tensor

from gaitway.env.state import State


class Trail:
    """It starts at the first step that is added. Nothing but steps may then change the env."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._start: dict[str, Tensor] = {}
        self._actions: list[Tensor] = []

    def add(self, action: Tensor) -> None:
        """Call before the step."""
        if not self._actions:
            self._start = self._state.save()
        self._actions.append(action.clone())

    def __len__(self) -> int:
        return len(self._actions)

    def leading_to(self, row: int, step: int) -> dict[str, Any]:
        """What one row needs, on the CPU: its own state, the shared state, and its actions."""
        own, count = self._state.row_names(), step - int(self._start["steps"])
        return {
            "own": {k: x[row].to("cpu", copy=True) for k, x in self._start.items() if k in own},
            "shared": {k: x.cpu() for k, x in self._start.items() if k not in own},
            "actions": torch.stack([x[row] for x in self._actions[:count]]).detach().cpu(),
        }
