"""Adam on one flat vector.

For a small network, torch's own spends longer on its list of tensors than on arithmetic, and
importing it costs a second.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from gaitway import ranks

_BETAS, _EPSILON = (0.9, 0.999), 1e-8


class FlatAdam:
    """Makes `parameters` views of one vector, and descends it with a clipped gradient.

    Several processes start from the first one's vector, and average their gradients.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float, max_norm: float) -> None:
        self.parameters, self.rate, self.max_norm = list(parameters), rate, max_norm
        self._flat = ranks.from_first(nn.utils.parameters_to_vector(self.parameters).detach())
        nn.utils.vector_to_parameters(self._flat, self.parameters)
        self._mean, self._square = torch.zeros_like(self._flat), torch.zeros_like(self._flat)
        self._steps = 0

    def minimize(self, loss: Tensor) -> None:
        parts = torch.autograd.grad(loss, self.parameters)
        gradient = ranks.mean(torch.cat([part.reshape(-1) for part in parts]))
        gradient *= (self.max_norm / gradient.norm()).clamp_(max=1)
        self._steps += 1
        first, second = (1 - beta**self._steps for beta in _BETAS)
        self._mean.lerp_(gradient, 1 - _BETAS[0])
        self._square.lerp_(gradient.square_(), 1 - _BETAS[1])
        spread = self._square.sqrt().add_(_EPSILON * math.sqrt(second))
        self._flat.addcdiv_(self._mean, spread, value=-self.rate * math.sqrt(second) / first)

    def state_dict(self) -> dict[str, Any]:
        return {"rate": self.rate, "steps": self._steps, "mean": self._mean, "square": self._square}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rate, self._steps = state["rate"], state["steps"]
        self._mean.copy_(state["mean"])
        self._square.copy_(state["square"])
