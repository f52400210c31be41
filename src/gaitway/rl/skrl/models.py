"""Models for skrl's agents. Its own instantiators run their settings as code."""

import math
from typing import Any

import torch
from skrl.models.torch import DeterministicMixin, GaussianMixin, Model, MultiCategoricalMixin
from torch import Tensor, nn

from gaitway.config import Agent
from gaitway.rl.layout import Flatten
from gaitway.rl.networks import layers_for
from gaitway.rl.policy import Likeliest, Squash

_Inputs = dict[str, Any]
_Outputs = tuple[Tensor, dict[str, Any]]
_LOG_STD_RANGE = (-5.0, 2.0)


class _Layers(Model):
    """`where` has the three spaces and the device. A `layout` says where an input has images."""

    def __init__(self, where: dict[str, Any], layout: Flatten | None) -> None:
        Model.__init__(self, **where)
        self._layout = layout

    def add_layers(
        self, space: Any, outputs: int, agent: Agent, gain: float, more_inputs: int = 0
    ) -> None:
        layout = self._layout or Flatten(space, "observations")
        self.network = layers_for(layout, outputs, agent, gain, more_inputs)


class GaussianPolicy(GaussianMixin, _Layers):
    def __init__(self, where: dict[str, Any], agent: Agent, layout: Flatten | None = None) -> None:
        _Layers.__init__(self, where, layout)
        GaussianMixin.__init__(self)
        self.add_layers(self.observation_space, self.num_actions, agent, gain=0.01)
        self.log_std = nn.Parameter(torch.full((self.num_actions,), math.log(agent.initial_std)))
        self.likeliest = nn.Identity()

    def compute(self, inputs: _Inputs, role: str = "") -> _Outputs:
        return self.network(inputs["observations"]), {"log_std": self.log_std}


class CategoricalPolicy(MultiCategoricalMixin, _Layers):
    def __init__(self, where: dict[str, Any], agent: Agent, layout: Flatten | None = None) -> None:
        _Layers.__init__(self, where, layout)
        MultiCategoricalMixin.__init__(self)
        self.add_layers(self.observation_space, self.num_actions, agent, gain=0.01)
        self.likeliest = Likeliest(self.action_space.nvec.tolist())

    def compute(self, inputs: _Inputs, role: str = "") -> _Outputs:
        return self.network(inputs["observations"]), {}


class SquashedPolicy(_Layers):
    """SAC's: a Gaussian, through tanh into the action's bounds."""

    def __init__(self, where: dict[str, Any], agent: Agent, layout: Flatten | None = None) -> None:
        super().__init__(where, layout)
        self.add_layers(self.observation_space, 2 * self.num_actions, agent, gain=0.01)
        self.likeliest = Squash(self.action_space)

    def compute(self, inputs: _Inputs, role: str = "") -> _Outputs:
        mean, log_std = self.network(inputs["observations"]).chunk(2, 1)
        return mean, {"log_std": log_std.clamp(*_LOG_STD_RANGE)}

    def act(self, inputs: _Inputs, *, role: str = "") -> _Outputs:
        mean, outputs = self.compute(inputs, role)
        normal = torch.distributions.Normal(mean, outputs["log_std"].exp())
        drawn = normal.rsample()
        stretch = torch.distributions.TanhTransform().log_abs_det_jacobian(drawn, drawn)
        log_prob = (normal.log_prob(drawn) - stretch).sum(1, keepdim=True)
        return self.likeliest(drawn), outputs | {"log_prob": log_prob}


class Value(DeterministicMixin, _Layers):
    """Of the states, or else the observations; and with `of_action`, of the action too."""

    def __init__(
        self,
        where: dict[str, Any],
        agent: Agent,
        of_action: bool = False,
        layout: Flatten | None = None,
    ) -> None:
        _Layers.__init__(self, where, layout)
        DeterministicMixin.__init__(self)
        self._keys = [
            "states" if self.num_states else "observations",
            *["taken_actions"] * of_action,
        ]
        space = self.state_space if self.num_states else self.observation_space
        self.add_layers(space, 1, agent, gain=0.1, more_inputs=self.num_actions * of_action)

    def compute(self, inputs: _Inputs, role: str = "") -> _Outputs:
        return self.network(torch.cat([inputs[key] for key in self._keys], 1)), {}
