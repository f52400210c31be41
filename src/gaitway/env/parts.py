"""Where each agent's part lies in the joint observation and the joint action."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.errors import InputError


class Parts:
    """Tensors by agent, flattened and laid side by side in one row, in the order of `spaces`."""

    def __init__(self, name: str, spaces: Mapping[str, Any]) -> None:
        self._name, self.spaces = name, dict(spaces)
        self.widths = [math.prod(space.shape) for space in spaces.values()]

    def join(self, parts: Mapping[str, Any], rows: int, device: torch.device) -> Tensor:
        require_agents(self._name, parts, self.spaces)
        columns = []
        for (agent, space), width in zip(self.spaces.items(), self.widths, strict=True):
            part, shape = torch.as_tensor(parts[agent], device=device), (rows, *space.shape)
            if part.shape not in (shape, (rows, width)):
                raise InputError(
                    f"{self._name}.{agent}: has shape {tuple(part.shape)}, not {shape}"
                )
            columns.append(part.reshape(rows, width))
        return torch.cat(columns, 1)

    def columns(self, joint: Tensor) -> dict[str, Tensor]:
        """Each agent's own, as views."""
        return dict(zip(self.spaces, joint.split(self.widths, 1), strict=True))

    def split(self, joint: Tensor) -> dict[str, Tensor]:
        """`columns`, in the shapes of the spaces."""
        return {
            agent: part.reshape(-1, *self.spaces[agent].shape)
            for agent, part in self.columns(joint).items()
        }


def require_agents(name: str, given: Any, agents: Mapping[str, Any]) -> None:
    if not isinstance(given, Mapping) or given.keys() != agents.keys():
        found = list(given) if isinstance(given, Mapping) else f"a {type(given).__name__}"
        raise InputError(f"{name}: must be a dict with the keys {list(agents)}, not {found}")


def joint_space(action_spaces: Mapping[str, Any]) -> spaces.Space[Any]:
    """All agents' actions as one flat `Box` or `MultiDiscrete`."""
    if not isinstance(action_spaces, Mapping) or not action_spaces:
        raise InputError(f"action_spaces: must be a dict of spaces by agent, not {action_spaces}")
    each = list(action_spaces.values())

    def joined(name: str, otherwise: str = "") -> np.ndarray:
        return np.concatenate(
            [np.ravel(getattr(x, name if hasattr(x, name) else otherwise)) for x in each]
        )

    if all(isinstance(space, spaces.Box) and space.dtype.kind == "f" for space in each):
        return spaces.Box(joined("low").astype(np.float32), joined("high").astype(np.float32))
    if all(isinstance(space, spaces.Discrete | spaces.MultiDiscrete) for space in each):
        return spaces.MultiDiscrete(joined("nvec", "n"), start=joined("start"))
    raise InputError(
        "action_spaces: must be all Boxes of floats, or all Discrete or MultiDiscrete, "
        f"not {dict(action_spaces)}"
    )
