"""A network's gradient, worked out by hand through its MLP.

At a robot's sizes autograd's records cost more than the products. Only a CNN or a memory in front
of the MLP goes through autograd.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gaitway.rl.networks import Network

_aten = torch.ops.aten


def _elu_(z: Tensor) -> Tensor:
    """Torch's own takes half as long again on a CPU."""
    return z.clamp_(min=z.clamp(max=0).exp_().sub_(1)) if z.is_cpu else nn.functional.elu_(z)


# Each activation, which may overwrite its argument `z`, and the slope before it from that after.
_RULES: dict[type, tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor], Tensor]]] = {
    nn.SiLU: (nn.functional.silu, _aten.silu_backward.default),
    nn.ELU: (_elu_, lambda slope, z: _aten.elu_backward(slope, 1, 1, 1, True, z)),
    nn.ReLU: (torch.relu_, lambda slope, z: _aten.threshold_backward(slope, z, 0)),
    nn.Tanh: (torch.tanh_, _aten.tanh_backward.default),
}

Pullback = Callable[[Tensor, bool], list[tuple[Tensor, Tensor]]]
"""Takes the loss's slope at the outputs, and whether to add to the gradients that are there.
Returns each layer's inputs, with the slopes at its outputs.
"""


class Backprop:
    """Writes the gradients of `network`'s layers into `gradients`."""

    def __init__(self, network: Network, gradients: dict[Tensor, Tensor]) -> None:
        self._network, self._gradients, layers = network, gradients, network.layers
        self._weights = [layer.weight.detach() for layer in layers]
        self._affine = [(layer.bias.detach(), layer.weight.detach().T) for layer in layers]
        self._targets = [(gradients[layer.weight], gradients[layer.bias]) for layer in layers]
        self._rules = [_RULES[type(module)] for module in list(network.network)[1::2]]
        parts = [part for part in (network.encoder, network.memory) if isinstance(part, nn.Module)]
        self.front = [parameter for part in parts for parameter in part.parameters()]
        """The parameters that come before the MLP."""

    def __call__(
        self, inputs: Tensor, state: Tensor | None, ended: Tensor | None
    ) -> tuple[Tensor, Pullback]:
        """The outputs for a minibatch as one row for each sample, and the way back."""
        features = rows = inputs
        if self.front:
            with torch.enable_grad():
                features = self._network.features(inputs, state, ended).flatten(0, -2)
            rows = features.detach()
        given: list[Tensor] = []
        sums: list[Tensor] = []
        for index, (bias, weight) in enumerate(self._affine):
            given.append(self._rules[index - 1][0](sums[-1]) if index else rows)
            sums.append(torch.addmm(bias, given[-1], weight))

        def pull_back(slope: Tensor, adds: bool) -> list[tuple[Tensor, Tensor]]:
            slopes = []
            for index in reversed(range(len(given))):
                slopes.append(slope)
                weight, bias = self._targets[index]
                weight.addmm_(slope.T, given[index], beta=adds)
                if adds:
                    bias.add_(slope.sum(0))
                else:
                    torch.sum(slope, 0, out=bias)
                if index:
                    slope = self._rules[index - 1][1](slope @ self._weights[index], sums[index - 1])
            if self.front:
                found = torch.autograd.grad(features, self.front, slope @ self._weights[0])
                for parameter, gradient in zip(self.front, found, strict=True):
                    write(self._gradients[parameter], gradient, adds)
            return list(zip(given, reversed(slopes), strict=True))

        return sums[-1], pull_back


def write(target: Tensor, values: Tensor, adds: bool) -> None:
    (target.add_ if adds else target.copy_)(values)
