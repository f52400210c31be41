"""An env's step on a GPU: one CUDA graph, for as long as that does what the Python would."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gaitway.env.contract import Step
from gaitway.env.snapshot import Snapshot
from gaitway.env.transfer import copied
from gaitway.graphs import Graph

_WORTHWHILE_STEPS, _MOST_WASTED = 100, 10  # of a graph's life, and of shorter lives in a row


class ReplayedStep:
    """Calls `step` through a `Graph`, on a copy of the action in `action`.

    A step that changes a value in its `snapshot` stays eager, since a replay would not change it.
    It may assign tensors that it computes. A change between steps leads to a new capture.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[Tensor], Step],
        action: Tensor,
        snapshot: Callable[[], Snapshot],
        doing: Callable[[], str],
    ) -> None:
        self.graph = Graph(name, lambda: step(action), action.device, doing)
        self._action, self._snapshot, self._wasted = action, snapshot, 0
        self.discard()

    def discard(self) -> None:
        self.graph.discard()
        self._known: Snapshot | None = None
        self._computed: set[str] = set()
        self._assigned: list[tuple[dict[Any, Any], Any, Any]] = []
        self._age = 0

    def __call__(self, action: Tensor) -> Step:
        with torch.inference_mode():
            self._action.copy_(action)
            if self._known and self.graph.is_wanted and not self._known.is_current():
                self._catch_up(self._known)
            is_watched = self.graph.is_wanted and not self.graph.is_captured
            step = self._watched() if is_watched else self.graph()
        self._age += 1
        return _copy_of(step)

    def _watched(self) -> Step:
        before = self._known or self._snapshot()
        step = self.graph()
        self._known = after = self._snapshot()
        changes = after.changes(before)
        self._computed, self._assigned = set(changes), after.assignments(before)
        lost = [path for path in changes if not (before.is_tensor(path) and after.is_tensor(path))]
        if lost and self._age:  # the first step may set things up
            self.graph.give_up(
                f"the step changes {_shown(lost[0])} in Python, which a replay would not do. "
                "Keep it in a buffer"
            )
        return step

    def _catch_up(self, known: Snapshot) -> None:
        """Something was assigned since the last step."""
        changes = [path for path in self._snapshot().changes(known) if path not in self._computed]
        if not changes:
            # A reset runs the same hooks, and their results must give way to the graph's.
            for holder, key, value in self._assigned if self.graph.is_captured else ():
                holder[key] = value
            self._known = self._snapshot()
            return
        self._wasted = self._wasted + 1 if self._age < _WORTHWHILE_STEPS else 0
        self.discard()
        if self._wasted == _MOST_WASTED:
            self.graph.give_up(
                f"{_shown(changes[0])} keeps changing between steps, and each change needs a new "
                "capture. Make it a tensor, and write into that"
            )


def _shown(path: str) -> str:
    return re.sub(r"\.__\w+__", "", path)


def _copy_of(step: Step) -> Step:
    obs, reward, terminated, truncated, extras = copied(dict(enumerate(step))).values()
    return obs, reward, terminated, truncated, extras
