"""Adam on one flat vector.

For a small network, torch's own spends longer on its list of tensors than on arithmetic, and
importing it costs a second.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from gaitway import ranks

MOMENTUM = 0.9


class FlatAdam:
    """Makes `parameters` views of one vector, and descends it with a clipped gradient.

    Several processes start from the first one's vector, and average their gradients.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float, max_norm: float) -> None:
        self._parameters, self._max_norm = list(parameters), max_norm
        self._flat = ranks.from_first(nn.utils.parameters_to_vector(self._parameters).detach())
        nn.utils.vector_to_parameters(self._flat, self._parameters)
        self._gradient, self._mean, self._square = (torch.zeros_like(self._flat) for _ in range(3))
        self.gradients = self._by_parameter(self._gradient)
        """Where to write each parameter's gradient."""
        # Tensors, since a CUDA graph would keep a Python number as it was captured.
        self._rate, self._steps, self._one = (self._flat.new_tensor(x) for x in (0, 0, 1))
        self.rate = rate

    @property
    def rate(self) -> float:
        return self._exact_rate

    @rate.setter
    def rate(self, rate: float) -> None:
        self._exact_rate = rate
        self._rate.fill_(rate)

    def step(self, scale: Tensor) -> None:
        """Descend what is in `gradients`, times `scale`."""
        gradient = ranks.mean(self._gradient.mul_(scale))
        self._steps.add_(self._one)
        self._move(torch.linalg.vector_norm(gradient).div_(self._max_norm).clamp_(min=1))

    def _move(self, excess: Tensor) -> None:
        """`excess` is what to divide the gradient by."""
        self._adam([self._flat, self._gradient, self._mean, self._square], excess)

    def _adam(self, vectors: list[Tensor], excess: Tensor) -> None:
        flat, gradient, mean, square = vectors
        torch._fused_adam_(
            *([flat], [gradient], [mean], [square], [], [self._steps]),
            lr=self._rate,
            beta1=MOMENTUM,
            beta2=0.999,
            weight_decay=0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
            grad_scale=excess,
        )

    def _by_parameter(self, vector: Tensor) -> dict[Tensor, Tensor]:
        parts = vector.split([parameter.numel() for parameter in self._parameters])
        return {x: part.view_as(x) for x, part in zip(self._parameters, parts, strict=True)}

    def state_dict(self) -> dict[str, Any]:
        steps = int(self._steps)
        return {"rate": self.rate, "steps": steps, "mean": self._mean, "square": self._square}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rate = state["rate"]
        self._steps.fill_(state["steps"])
        self._mean.copy_(state["mean"])
        self._square.copy_(state["square"])
