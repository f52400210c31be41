"""The actor and the critic of gaitway's own learners, and of its loops on other libraries."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from gaitway import ranks
from gaitway.config import Agent
from gaitway.rl.distributions import Categorical, Gaussian, Scored, table_of
from gaitway.rl.layout import ActionLayout, Flatten
from gaitway.rl.memory import Memory, forget
from gaitway.rl.pixels import Pixels, past_pixels
from gaitway.rl.policy import Likeliest

ACTIVATIONS = {"silu": nn.SiLU, "elu": nn.ELU, "relu": nn.ReLU, "tanh": nn.Tanh}
CACHED = 2048
"""Samples at a time, so that a CPU finds their activations in its cache."""


def moments(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the variance and the number of the rows that all processes have."""
    count = ranks.total(torch.full((), len(values), device=values.device))
    share = torch.full_like(count, len(values)) / count
    mean = ranks.total(values.mean(0).mul_(share))
    return mean, ranks.total((values - mean).square_().mean(0).mul_(share)), count


class Normalizer(nn.Module):
    """Standardises by the mean and variance of all that `update` was given, in any process."""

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
        mean, variance, count = moments(values)
        self.count += count
        share, shift = count / self.count, mean - self.mean
        self.variance += share * (variance - self.variance + (1 - share) * shift.square())
        self.mean += share * shift


class _VectorNormalizer(Normalizer):
    """Leaves images alone: a pixel that is seldom lit would be blown up when it is."""

    def __init__(self, layout: Flatten) -> None:
        super().__init__(layout.width - layout.pixels)
        self._pixels = layout.pixels

    def forward(self, values: Tensor) -> Tensor:
        return past_pixels(super().forward, values, self._pixels)

    def update(self, values: Tensor) -> None:
        if len(self.mean):
            super().update(values[:, self._pixels :])


def normalizer_for(layout: Flatten) -> Normalizer:
    return _VectorNormalizer(layout) if layout.pixels else Normalizer(layout.width)


class Encoder(nn.Module):
    """Rows with each image replaced by what a CNN of its own makes of it."""

    def __init__(self, layout: Pixels, activation: str) -> None:
        super().__init__()
        self._layout, self.cnns = layout, nn.ModuleList()
        for image in layout.images:
            layers, inputs = nn.Sequential(), image.shape[2]
            for channels, kernel, stride in layout.layers:
                convolution = nn.Conv2d(inputs, channels, kernel, stride)
                nn.init.orthogonal_(convolution.weight, math.sqrt(2))
                nn.init.zeros_(convolution.bias)  # type: ignore[arg-type]
                layers.extend([convolution, ACTIVATIONS[activation]()])
                inputs = channels
            self.cnns.append(layers)

    def forward(self, rows: Tensor) -> Tensor:
        if rows.dim() > 2 and not torch.is_grad_enabled():  # a whole rollout, too large as floats
            return torch.stack([self(part) for part in rows])
        if rows.dim() > 2:
            return self(rows.flatten(0, -2)).unflatten(0, rows.shape[:-1])
        # Channels stay last in memory throughout, which the CPU convolves twice as fast.
        pairs = zip(self.cnns, self._layout.pictures(rows), strict=True)
        parts = [cnn(picture).permute(0, 2, 3, 1).flatten(1) for cnn, picture in pairs]
        return torch.cat(parts + self._layout.vectors(rows), 1)


def mlp(
    widths: Sequence[int], activation: str, output_gain: float, gain: float = math.sqrt(2)
) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index, (inputs, outputs) in enumerate(pairwise(widths)):
        linear = nn.Linear(inputs, outputs)
        is_last = index == len(widths) - 2
        nn.init.orthogonal_(linear.weight, output_gain if is_last else gain)
        nn.init.zeros_(linear.bias)
        layers += [linear] if is_last else [linear, ACTIVATIONS[activation]()]
    return nn.Sequential(*layers)


def layers_for(
    layout: Flatten, outputs: int, agent: Agent, gain: float, more_inputs: int = 0
) -> nn.Sequential:
    """A CNN for any images and then an MLP, on a group's row followed by `more_inputs`."""
    layers = mlp([layout.features + more_inputs, *agent.hidden, outputs], agent.activation, gain)
    if isinstance(layout, Pixels):
        layers.insert(0, Encoder(layout, agent.activation))
    return layers


class Network(nn.Module):
    """A normaliser, a CNN for any images, a memory if `agent` asks for one, and layers.

    The methods take inputs that have been through `normalizer`. Without a memory, a state has no
    columns.
    """

    def __init__(self, layout: Flatten, outputs: int, agent: Agent, gain: float) -> None:
        super().__init__()
        self.normalizer, inputs = normalizer_for(layout), layout.features
        self._pixels = layout.pixels
        self.encoder = (
            Encoder(layout, agent.activation) if isinstance(layout, Pixels) else _unchanged
        )
        self.memory, self.state_size = None, 0
        if agent.memory:
            self.memory = Memory(
                {"gru": nn.GRU, "lstm": nn.LSTM}[agent.memory](inputs, agent.memory_size)
            )
            self.state_size, inputs = self.memory.state_size, inputs + agent.memory_size
        # Whitened steps need no large weights to tell samples apart, and smaller ones generalise.
        inner = 1 if agent.optimizer == "kfac" else math.sqrt(2)
        self.network = mlp([inputs, *agent.hidden, outputs], agent.activation, gain, inner)

    @property
    def layers(self) -> list[nn.Linear]:
        return [module for module in self.network if isinstance(module, nn.Linear)]

    def work(self) -> int:
        """About how many products a sample takes."""
        each_pixel = 100 * self._pixels
        return each_pixel + sum(parameter.numel() for parameter in self.parameters())

    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and the state after it."""
        inputs = self.encoder(inputs)
        if self.memory is not None:
            recalled, state = self.memory(inputs, state)
            inputs = torch.cat([inputs, recalled], 1)
        return self.network(inputs), state

    def unroll(self, inputs: Tensor, state: Tensor, ended: Tensor) -> tuple[Tensor, Tensor]:
        """The `features` over (rows, steps), and the state after each step, before a reset."""
        assert self.memory is not None
        inputs, steps = self.encoder(inputs), []
        for step_inputs, step_ended in zip(inputs.unbind(1), ended.unbind(1), strict=True):
            steps.append(self.memory(step_inputs, state))
            state = forget(steps[-1][1], step_ended)
        recalled, states = (torch.stack(column, 1) for column in zip(*steps, strict=True))
        return torch.cat([inputs, recalled], 2), states

    def features(self, inputs: Tensor, state: Tensor | None, ended: Tensor | None) -> Tensor:
        """What the MLP is given for single samples or, with a memory, for whole rows of steps."""
        if self.memory is None:
            return self.encoder(inputs)
        assert state is not None
        assert ended is not None
        return self.unroll(inputs, state, ended)[0]

    def replay(self, inputs: Tensor, state: Tensor | None, ended: Tensor | None) -> Tensor:
        return self.network(self.features(inputs, state, ended))


def _unchanged(inputs: Tensor) -> Tensor:
    """Cheaper to call than `nn.Identity`."""
    return inputs


class Actor(Network, ABC):
    """A policy, whose network's output describes a distribution over actions."""

    @staticmethod
    def of(inputs: Flatten, actions: ActionLayout, agent: Agent) -> "Actor":
        if actions.choices:
            return CategoricalActor(inputs, actions.choices, agent)
        return GaussianActor(inputs, actions.width, agent)

    def forward(self, seen: Tensor, *state: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """The likeliest action for an input that is not yet normalised, as `Policy` calls it."""
        output, after = self.step(self.normalizer(seen), state[0] if state else seen[:, :0])
        return (self.likeliest(output), after) if state else self.likeliest(output)

    @abstractmethod
    def likeliest(self, output: Tensor) -> Tensor: ...

    @abstractmethod
    def noise(self, steps: int, rows: int, generator: torch.Generator) -> Tensor:
        """What to add to the outputs, so that the likeliest action is a sample."""

    @abstractmethod
    def scored(self, output: Tensor, action: Tensor) -> Scored: ...

    def log_prob(self, output: Tensor, action: Tensor) -> Tensor:
        """Up to a constant."""
        return self.scored(output, action).log_prob

    def figures(self) -> dict[str, float]:
        return {}


class GaussianActor(Actor):
    """The output is the mean. The deviation does not depend on the state."""

    def __init__(self, inputs: Flatten, actions: int, agent: Agent) -> None:
        super().__init__(inputs, actions, agent, gain=0.01)
        self.log_std = nn.Parameter(torch.full((actions,), math.log(agent.initial_std)))

    def likeliest(self, output: Tensor) -> Tensor:
        return output

    def noise(self, steps: int, rows: int, generator: torch.Generator) -> Tensor:
        noise = torch.randn(steps, rows, len(self.log_std), generator=generator)
        return noise.to(self.log_std.device).mul_(self.log_std.exp())

    def scored(self, output: Tensor, action: Tensor) -> Scored:
        return Gaussian(output, self.log_std, action)

    def figures(self) -> dict[str, float]:
        return {"policy/std": self.log_std.detach().exp().mean().item()}


class CategoricalActor(Actor):
    """The output is the logits of one action after another."""

    def __init__(self, inputs: Flatten, choices: list[int], agent: Agent) -> None:
        super().__init__(inputs, sum(choices), agent, gain=0.01)
        self.choices, self.pick = choices, Likeliest(choices)

    def likeliest(self, output: Tensor) -> Tensor:
        return self.pick(output)

    def noise(self, steps: int, rows: int, generator: torch.Generator) -> Tensor:
        waits = torch.empty(steps, rows, sum(self.choices)).exponential_(generator=generator)
        return -waits.to(self.normalizer.mean.device).log()  # Gumbel's

    def table(self, output: Tensor) -> Tensor:
        return table_of(output, self.choices)

    def scored(self, output: Tensor, action: Tensor) -> Scored:
        return Categorical(output, self.choices, action)


class Critic(Network):
    """The value of a state. The network works in units of the returns' own deviation."""

    def __init__(self, inputs: Flatten, agent: Agent) -> None:
        super().__init__(inputs, 1, agent, gain=0.1)
        self.returns = Normalizer(1)

    def values(
        self, inputs: Tensor, finals: Tensor, state: Tensor, ended: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Over (steps, envs): the values of `inputs`, and of the `finals` that each step led to.

        Also returns the state that the next step starts with.
        """
        if self.memory is None and ended.is_cpu:  # most steps lead to the next one's input
            own, is_new = self._in_parts(inputs.flatten(0, 1)).view(*ended.shape, 1), ended.clone()
            onward, is_new[-1] = own.roll(-1, 0), True
            onward[is_new] = self._in_parts(finals[is_new])
            outputs = own, onward
        elif self.memory is None:
            outputs = self.replay(inputs, None, None), self.replay(finals, None, None)
        else:
            own, states = self.unroll(inputs.transpose(0, 1), state, ended.T)
            onward = self.step(finals.flatten(0, 1), states.transpose(0, 1).flatten(0, 1))[0]
            outputs = self.network(own).transpose(0, 1), onward.view(*ended.shape, 1)
            state = forget(states[:, -1], ended[-1])
        values, final_values = (
            x[..., 0] * self.returns.deviation + self.returns.mean for x in outputs
        )
        return values, final_values, state

    def _in_parts(self, rows: Tensor) -> Tensor:
        return torch.cat([self.replay(part, None, None) for part in rows.split(CACHED)])
