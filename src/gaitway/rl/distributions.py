"""Actions under the distributions that an actor's outputs describe, with their derivatives.

Log-probabilities and entropies leave out constants.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn


class Scored(ABC):
    log_prob: Tensor

    @abstractmethod
    def entropy(self) -> Tensor:
        """Of each sample, or of all alike."""

    @abstractmethod
    def slopes(self, pull: Tensor, bonus: Tensor | None) -> tuple[Tensor, dict[Tensor, Tensor]]:
        """Of the sum over rows of `pull * log_prob + bonus * entropy()`.

        That is at the outputs, and at each parameter of the distribution's own.
        """


class Gaussian(Scored):
    def __init__(self, mean: Tensor, log_std: Tensor, action: Tensor) -> None:
        self._parameter, self._log_std = log_std, log_std.detach()
        self._inverse = self._log_std.neg().exp_()
        self._scaled = (action - mean).mul_(self._inverse)
        self._squares = self._scaled * self._scaled
        self.log_prob = self._squares.sum(-1).mul_(-0.5).sub_(self.entropy())

    def entropy(self) -> Tensor:
        return self._log_std.sum()

    def slopes(self, pull: Tensor, bonus: Tensor | None) -> tuple[Tensor, dict[Tensor, Tensor]]:
        own = (pull @ self._squares).sub_((pull if bonus is None else pull - bonus).sum())
        return torch.outer(pull, self._inverse).mul_(self._scaled), {self._parameter: own}


class Categorical(Scored):
    def __init__(self, logits: Tensor, choices: list[int], action: Tensor) -> None:
        self._choices, self._table = choices, table_of(logits, choices)
        self._action = action[..., None]
        self.log_prob = self._table.gather(-1, self._action).sum((-2, -1))

    def entropy(self) -> Tensor:
        return -(self._table.exp() * self._table).sum((-2, -1))

    def slopes(self, pull: Tensor, bonus: Tensor | None) -> tuple[Tensor, dict[Tensor, Tensor]]:
        table, chances = self._table, self._table.exp()
        taken = torch.zeros_like(table).scatter_(-1, self._action, 1)
        slope = (taken - chances) * pull[:, None, None]
        if bonus is not None:
            surprise = (chances * table).sum(-1, keepdim=True) - table
            slope += chances * surprise * bonus[:, None, None]
        return torch.cat([slope[:, i, :count] for i, count in enumerate(self._choices)], 1), {}


def table_of(logits: Tensor, choices: list[int]) -> Tensor:
    """Log-probabilities of shape (..., actions, most choices). Absent ones have no chance."""
    parts, most = logits.split(choices, -1), max(choices)
    padded = [nn.functional.pad(x, (0, most - x.shape[-1]), value=-1e9) for x in parts]
    return torch.stack(padded, -2).log_softmax(-1)
