"""A trained policy, in one form whichever library trained it."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from gaitway.errors import InputError
from gaitway.rl.frame import Frame
from gaitway.rl.memory import make_exportable
from gaitway.rl.pixels import past_pixels


class Policy(nn.Module):
    """A frozen copy, on the CPU, that maps the raw `policy` group to the likeliest action.

    `network` is called on the actor's input or, if `state_size` is not 0, on that and a state, and
    then returns the next state too.
    """

    def __init__(self, frame: Frame, network: nn.Module, state_size: int = 0) -> None:
        super().__init__()
        self.state_size, self._frame = state_size, frame.on(torch.device("cpu"))
        self.network = make_exportable(copy.deepcopy(network).cpu())
        self.eval().requires_grad_(False)

    def forward(self, observation: Any) -> Tensor:
        if self.state_size:
            raise InputError("this policy has a memory. Call policy.step(observation, state)")
        return self.step(observation, torch.empty(0))[0]

    def step(self, observation: Any, state: Tensor) -> tuple[Tensor, Tensor]:
        """The action and the next state, of shape (N, state_size). An episode starts at zero."""
        seen, flagged = self._frame.for_actor({"policy": observation})
        action, state = (
            self.network(seen, state) if self.state_size else (self.network(seen), state)
        )
        return self._frame.for_env(action, flagged), state


class Standardize(nn.Module):
    """A library's normaliser, stopped: `(x - mean) / deviation`, within plus and minus `limit`.

    It passes over the first `pixels` columns.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(
        self, mean: Any, deviation: Any, limit: float | None = None, pixels: int = 0
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.as_tensor(mean).float())
        self.register_buffer("deviation", torch.as_tensor(deviation).float())
        self.limit, self.pixels = limit, pixels

    def forward(self, values: Tensor) -> Tensor:
        return past_pixels(self._standardize, values, self.pixels)

    def _standardize(self, values: Tensor) -> Tensor:
        values = (values - self.mean) / self.deviation
        return values if self.limit is None else values.clamp(-self.limit, self.limit)


class Squash(nn.Module):
    """Maps any number into the bounds of `space` through tanh, as SAC does."""

    centre: Tensor
    reach: Tensor

    def __init__(self, space: Any) -> None:
        super().__init__()
        self.register_buffer("centre", torch.tensor((space.high + space.low) / 2))
        self.register_buffer("reach", torch.tensor((space.high - space.low) / 2))

    def forward(self, output: Tensor) -> Tensor:
        """Columns past the action's width, which hold SAC's deviations, are left out."""
        return self.centre + self.reach * output[..., : len(self.reach)].tanh()


class Likeliest(nn.Module):
    """The index of the largest logit, for each discrete action with so many `choices`."""

    def __init__(self, choices: list[int]) -> None:
        super().__init__()
        self.choices = choices

    def forward(self, logits: Tensor) -> Tensor:
        return torch.stack([part.argmax(-1) for part in logits.split(self.choices, -1)], -1)
