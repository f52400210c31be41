"""The learner's settings, which a task gives under `agent.`."""

import math
from dataclasses import dataclass
from typing import Literal

from gaitway.errors import InputError


@dataclass(frozen=True)
class Agent:
    """PPO's settings. The defaults suit a small continuous-control task on a CPU."""

    num_envs: int = 256
    iterations: int = 200
    horizon: int = 24
    """Steps of each env per iteration."""
    hidden: tuple[int, ...] = (128, 64)
    """Layer widths, of the actor and of the critic."""
    activation: Literal["silu", "elu", "relu", "tanh"] = "silu"
    initial_std: float = 1.0
    epochs: int = 4
    minibatches: int = 4
    gamma: float = 0.99
    lam: float = 0.95
    clip: float = 0.2
    entropy: float = 0.0
    """Weight of the entropy bonus."""
    learning_rate: float = 1e-3
    target_kl: float | None = 0.02
    """The learning rate adapts to keep each update near this. With null it stays fixed."""
    max_grad_norm: float = 1.0
    normalize: bool = True
    """Standardise observations by their running mean and deviation."""
    symmetry: bool = True
    """Use the task's left-right symmetry, if it declares one."""
    save_seconds: float = 30.0
    """Time between checkpoints."""

    def __post_init__(self) -> None:
        positive = ("num_envs", "iterations", "horizon", "epochs", "minibatches", "initial_std")
        for name in (*positive, "clip", "learning_rate", "target_kl", "max_grad_norm"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name}: must be above 0 and finite, not {value}")
        for name in "gamma", "lam":
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name}: must be between 0 and 1, not {getattr(self, name)}")
        if any(width < 1 for width in self.hidden):
            raise InputError(f"hidden: widths must be above 0, not {list(self.hidden)}")
        if self.minibatches > self.num_envs * self.horizon:
            raise InputError(
                f"minibatches: {self.minibatches} is more than the "
                f"{self.num_envs * self.horizon} samples of an iteration (num_envs x horizon)"
            )
