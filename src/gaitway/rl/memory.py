"""Recurrent layers, one step at a time, in operations that export with any number of rows."""

from typing import Any

import torch
from torch import Tensor, nn

from gaitway.errors import InputError


def advance(rnn: nn.RNNBase, inputs: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """One step of a GRU or an LSTM. `states` has each layer's hidden state, then each's cell."""
    hidden, cells = [], []
    for layer in range(rnn.num_layers):
        own, fed = (
            nn.functional.linear(
                values,
                getattr(rnn, f"weight_{kind}_l{layer}"),
                getattr(rnn, f"bias_{kind}_l{layer}"),
            )
            for values, kind in ((states[layer], "hh"), (inputs, "ih"))
        )
        if isinstance(rnn, nn.LSTM):
            write, keep, new, read = (own + fed).chunk(4, 1)
            cells.append(
                keep.sigmoid() * states[rnn.num_layers + layer] + write.sigmoid() * new.tanh()
            )
            inputs = read.sigmoid() * cells[-1].tanh()
        else:
            gates = 2 * rnn.hidden_size
            read, keep = (own[:, :gates] + fed[:, :gates]).sigmoid().chunk(2, 1)
            new = (fed[:, gates:] + read * own[:, gates:]).tanh()
            inputs = new + keep * (states[layer] - new)
        hidden.append(inputs)
    return inputs, hidden + cells


def state_size_of(rnn: nn.RNNBase) -> int:
    return rnn.num_layers * rnn.hidden_size * (2 if isinstance(rnn, nn.LSTM) else 1)


def forget(state: Tensor, ended: Tensor) -> Tensor:
    """`state` with the rows of `ended` episodes back at zero. The flags may be integers."""
    return state.masked_fill(ended.to(state.device, torch.bool).reshape(-1, 1), 0)


class Memory(nn.Module):
    """A recurrent layer whose whole state is one row of floats."""

    def __init__(self, rnn: nn.RNNBase) -> None:
        super().__init__()
        if not isinstance(rnn, nn.GRU | nn.LSTM):
            raise InputError(f"{type(rnn).__name__} cannot be exported: use a GRU or an LSTM")
        self.rnn, self.state_size = rnn, state_size_of(rnn)

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output, states = advance(self.rnn, inputs, list(state.split(self.rnn.hidden_size, 1)))
        return output, torch.cat(states, 1)


class _OneStep(Memory):
    """Stands in for torch's own layer, on a sequence of length 1."""

    def forward(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        is_pair, layers = isinstance(self.rnn, nn.LSTM), self.rnn.num_layers
        parts = [part[i] for part in (state if is_pair else [state]) for i in range(layers)]
        output, parts = advance(self.rnn, inputs[0], parts)
        hidden = torch.stack(parts[:layers])
        return output[None], (hidden, torch.stack(parts[layers:])) if is_pair else hidden


def make_exportable(module: nn.Module) -> nn.Module:
    """Swap torch's recurrent layers in `module`, which the exporter fixes the batch size of."""
    for owner in list(module.modules()):
        for name, child in owner.named_children():
            if isinstance(child, nn.RNNBase) and not isinstance(owner, Memory):
                setattr(owner, name, _OneStep(child))
    return module


def unpack(state: Tensor, layers: int, width: int) -> list[Tensor]:
    """A row of state as the tensors of shape (layers, N, width) that torch's layers take."""
    parts = state.split(width, 1)
    return [torch.stack(parts[first : first + layers]) for first in range(0, len(parts), layers)]


def pack(parts: Any) -> Tensor:
    """The inverse of `unpack`."""
    return torch.cat([layer for part in parts for layer in part.unbind()], 1)
