"""Steps that allow for curvature, by its Kronecker factors (Martens and Grosse, 2015).

A robot's sensors are strongly correlated, and so are the units that read them. Adam then crawls
along all directions but a few. Whitening each layer's step by the covariances of its inputs and of
its outputs' slopes lets a handful of steps fit a batch.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gaitway import ranks
from gaitway.rl.adam import MOMENTUM, FlatAdam

_DAMPING = 0.5  # as a share of the mean variance
_FRESH = 0.2  # the share of a factor that each survey replaces
_STEP = 0.4  # a weight's root mean square step at a rate of 1, which is about Adam's
_TINY = 1e-30


class Kfac(FlatAdam):
    """Moves `layers` along their whitened momentum, and the other parameters as Adam does.

    The parameters of `layers` are the last of `parameters`.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        layers: Sequence[nn.Linear],
        rate: float,
        max_norm: float,
    ) -> None:
        super().__init__(parameters, rate, max_norm)
        means = self._by_parameter(self._mean)
        self._layers = [_Layer(layer, means[layer.weight], means[layer.bias]) for layer in layers]
        first = len(self._flat) - sum(x.numel() for layer in layers for x in layer.parameters())
        vectors = self._flat, self._gradient, self._mean, self._square
        self._others = [vector[:first] for vector in vectors] if first else None
        self._own_gradient, self._own_mean = self._gradient[first:], self._mean[first:]

    def survey(self, passed: Sequence[tuple[Tensor, Tensor]]) -> None:
        """Learn from some samples: each layer's inputs, and the loss's slopes at its outputs."""
        share = _FRESH if self._steps else 1.0
        for layer, (inputs, slopes) in zip(self._layers, passed, strict=True):
            sides = nn.functional.pad(inputs, (0, 1), value=1), slopes
            for rows, factor, inverse in zip(sides, layer.factors, layer.inverses, strict=True):
                products = ranks.total(rows.T @ rows)
                factor.lerp_(products / (products.diagonal().mean() + _TINY), share)
                damped = factor.clone()
                damped.diagonal().add_(_DAMPING)
                inverse.copy_(torch.linalg.inv_ex(damped).inverse)

    def _move(self, excess: Tensor) -> None:
        if self._others:
            self._adam(self._others, excess)
        self._own_mean.lerp_(self._own_gradient.div_(excess), 1 - MOMENTUM)
        for layer in self._layers:
            layer.move(self._rate)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | self._factors()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for name, factor in self._factors().items():
            factor.copy_(state[name])

    def _factors(self) -> dict[str, Tensor]:
        return {
            f"{side}.{index}": factor
            for index, layer in enumerate(self._layers)
            for side, factor in zip(("inputs", "slopes"), layer.factors, strict=True)
        }


class _Layer:
    """The bias is the weight of one more input, which is always 1."""

    def __init__(self, layer: nn.Linear, weight_mean: Tensor, bias_mean: Tensor) -> None:
        self._weight, self._bias = layer.weight.detach(), layer.bias.detach()
        self._means = [weight_mean, bias_mean[:, None]]
        sizes = layer.in_features + 1, layer.out_features
        self.factors = [self._weight.new_zeros(size, size) for size in sizes]
        """The covariances of the inputs and of the slopes, scaled to a mean variance of 1."""
        self.inverses = [torch.zeros_like(factor) for factor in self.factors]
        self._step = self._weight.new_zeros(sizes[::-1])
        self._weight_step, self._bias_step = self._step[:, :-1], self._step[:, -1]
        self._length = _STEP * math.sqrt(self._step.numel())

    def move(self, rate: Tensor) -> None:
        right, left = self.inverses
        torch.mm(left @ torch.cat(self._means, 1), right, out=self._step)
        size = rate / torch.linalg.vector_norm(self._step).clamp_(min=1e-12)
        self._weight.addcmul_(self._weight_step, size, value=-self._length)
        self._bias.addcmul_(self._bias_step, size, value=-self._length)
