"""A learner's function of tensors, as a CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch

from gaitway.env.transfer import copied, copy_into
from gaitway.graphs import Graph


class Replayed:
    """Calls `work` on a dict of tensors, which must have the same keys and shapes every time."""

    def __init__(self, name: str, work: Callable[[Any], Any], device: torch.device) -> None:
        self._work = work
        self._inputs: Any = None
        self.graph = Graph(name, lambda: work(self._inputs), device)

    def __call__(self, inputs: Any) -> Any:
        if not self.graph.is_wanted:
            return self._work(inputs)
        with torch.inference_mode(False), torch.no_grad():
            if self._inputs is None:
                self._inputs = copied(inputs)
            else:
                copy_into(self._inputs, inputs)
            return copied(self.graph())
