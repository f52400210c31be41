"""What a run needs of a learner, so that saving, export and evaluation are written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from torch import nn

Report = Callable[[dict[str, float]], None]


class Trainer(ABC):
    iteration: int
    """Iterations finished so far."""

    @abstractmethod
    def train(self, iterations: int, report: Report | None = None) -> None:
        """Go on until `iterations` are finished in all.

        `report` gets each iteration's figures. It may save the trainer, or raise to stop it.
        """

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Everything of the learner's that later iterations depend on, as tensors and numbers."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def policy(self) -> nn.Module:
        """A frozen copy, on the CPU, that maps the raw `policy` group to the likeliest action."""
