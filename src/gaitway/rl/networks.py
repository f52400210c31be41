"""The actor and the critic, with the mirroring and normalising that come before them."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from gaitway.config import Agent
from gaitway.env import Mirror

_ACTIVATIONS = {"silu": nn.SiLU, "elu": nn.ELU, "relu": nn.ReLU, "tanh": nn.Tanh}


class Normalizer(nn.Module):
    """Standardises by the mean and variance of all that `update` was given."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))
        self.register_buffer("count", torch.tensor(0))

    @property
    def deviation(self) -> Tensor:
        # The floor keeps an entry that has hardly varied from being blown up when it does.
        return self.variance.clamp(min=1e-4).sqrt()

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation

    def update(self, values: Tensor) -> None:
        mean = values.mean(0)
        variance = (values - mean).square_().mean(0)
        self.count += len(values)
        share, shift = len(values) / self.count, mean - self.mean
        self.variance += share * (variance - self.variance + (1 - share) * shift.square())
        self.mean += share * shift


class Reflection(nn.Module):
    """Mirrors the rows that are flagged. Without a mirror it does nothing."""

    source: Tensor
    sign: Tensor
    offset: Tensor

    def __init__(self, mirror: Mirror | None) -> None:
        super().__init__()
        if mirror:
            self.register_buffer("source", torch.tensor(mirror.source))
            self.register_buffer("sign", torch.tensor(mirror.sign, dtype=torch.float32))
            self.register_buffer("offset", torch.tensor(mirror.offset, dtype=torch.float32))

    def forward(self, values: Tensor, flagged: Tensor | None) -> Tensor:
        if flagged is None:
            return values
        mirrored = values.index_select(1, self.source) * self.sign + self.offset
        return torch.where(flagged, mirrored, values)


def mlp(widths: Sequence[int], activation: str, output_gain: float) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index, (inputs, outputs) in enumerate(pairwise(widths)):
        linear = nn.Linear(inputs, outputs)
        is_last = index == len(widths) - 2
        nn.init.orthogonal_(linear.weight, output_gain if is_last else math.sqrt(2))
        nn.init.zeros_(linear.bias)
        layers += [linear] if is_last else [linear, _ACTIVATIONS[activation]()]
    return nn.Sequential(*layers)


class Actor(nn.Module):
    """A Gaussian policy. Called on raw observations, it gives the mean action.

    With a symmetry, the network sees and acts on one side only: rows on the other are mirrored on
    the way in and on the way out, so the policy is symmetric by construction.
    """

    def __init__(
        self,
        inputs: int,
        actions: int,
        agent: Agent,
        mirror: Mirror | None = None,
        action_mirror: Mirror | None = None,
        side: int | None = None,
    ) -> None:
        super().__init__()
        self.side = side
        self.reflect, self.reflect_action = Reflection(mirror), Reflection(action_mirror)
        self.normalizer = Normalizer(inputs)
        self.network = mlp([inputs, *agent.hidden, actions], agent.activation, output_gain=0.01)
        self.log_std = nn.Parameter(torch.full((actions,), math.log(agent.initial_std)))

    def flagged(self, observation: Tensor) -> Tensor | None:
        """The rows to mirror, as a column."""
        return None if self.side is None else observation[:, self.side : self.side + 1] < 0

    def forward(self, observation: Tensor) -> Tensor:
        flagged = self.flagged(observation)
        mean = self.network(self.normalizer(self.reflect(observation, flagged)))
        return self.reflect_action(mean, flagged)

    def log_prob(self, mean: Tensor, action: Tensor) -> Tensor:
        """Up to a constant."""
        scaled = (action - mean) * (-self.log_std).exp()
        return -0.5 * (scaled * scaled).sum(1) - self.log_std.sum()


class Critic(nn.Module):
    """The value of a state. The network works in units of the returns' own deviation."""

    def __init__(self, inputs: int, agent: Agent, mirror: Mirror | None = None) -> None:
        super().__init__()
        self.reflect = Reflection(mirror)
        self.normalizer, self.returns = Normalizer(inputs), Normalizer(1)
        self.network = mlp([inputs, *agent.hidden, 1], agent.activation, output_gain=0.1)

    def forward(self, observation: Tensor) -> Tensor:
        """`observation` has been through `reflect`."""
        standard = self.network(self.normalizer(observation))
        return (standard * self.returns.deviation + self.returns.mean)[:, 0]
