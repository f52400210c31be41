"""The learner's settings, which a task gives under `agent.`."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from gaitway.errors import InputError

Convolutions = tuple[tuple[int, int, int], ...]


def _require_positive(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name}: must be above 0 and finite, not {value}")


@dataclass(frozen=True)
class Sac:
    """What SAC needs beyond the common settings."""

    batch_size: int = 256
    updates: int = 3
    """Gradient steps after each step of the envs."""
    buffer_size: int = 200_000
    warmup_steps: int = 16
    """Steps of each env before the first update."""
    tau: float = 0.05
    """The share of the way that a target critic moves at each update."""
    temperature: float = 0.003
    """The entropy's weight at the start. It is then learnt."""

    def __post_init__(self) -> None:
        _require_positive(self, *vars(self))
        if self.tau > 1:
            raise InputError(f"tau: must be at most 1, not {self.tau}")


@dataclass(frozen=True)
class Grpo:
    """What GRPO needs beyond the common settings."""

    group_size: int = 8
    clone: bool = True
    """Start the members of a group from one state."""
    kl: float = 0.0
    """Weight of the KL from the reference policy."""
    reference: Path | None = None
    """A run or a checkpoint to start from and stay near. If null, the first weights."""

    def __post_init__(self) -> None:
        if self.group_size < 2:
            raise InputError(f"group_size: must be at least 2, not {self.group_size}")
        if not 0 <= self.kl < math.inf:
            raise InputError(f"kl: must be from 0 and finite, not {self.kl}")


@dataclass(frozen=True)
class Agent:
    """The settings that every library is given. The defaults suit a small task on a CPU."""

    num_envs: int = 256
    iterations: int = 200
    horizon: int = 24
    """Steps of each env per iteration."""
    hidden: tuple[int, ...] = (128, 64)
    """Layer widths, of the actor and of the critic."""
    cnn: Convolutions = ((16, 4, 2), (32, 3, 2))
    """The channels, kernel and stride of each layer that images go through. With none, they are
    flattened.
    """
    activation: Literal["silu", "elu", "relu", "tanh"] = "silu"
    memory: Literal["gru", "lstm"] | None = None
    """A recurrent layer before the others."""
    memory_size: int = 64
    initial_std: float = 1.0
    epochs: int = 4
    minibatches: int = 4
    gamma: float = 0.99
    lam: float = 0.95
    clip: float = 0.2
    entropy: float = 0.0
    """Weight of the entropy bonus."""
    optimizer: Literal["adam", "kfac"] = "adam"
    """K-FAC, in gaitway's own learners, needs fewer steps and a higher `learning_rate`."""
    learning_rate: float = 1e-3
    target_kl: float | None = 0.02
    """The learning rate adapts to keep each update near this. With null it stays fixed."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """How the target KL or, without one, the learning rate falls to zero over the iterations."""
    max_grad_norm: float = 1.0
    normalize: bool = True
    """Standardise observations by their running mean and deviation."""
    symmetry: bool = True
    """Use the task's left-right symmetry, if it declares one."""
    save_seconds: float = 30.0
    """Time between checkpoints."""
    eval_every: int | None = 200
    """Iterations between evaluations, which keep the best checkpoint."""
    grpo: Grpo = field(default_factory=Grpo)
    sac: Sac = field(default_factory=Sac)
    # Settings under each library's own names, which are laid over those made from the above.
    rsl_rl: dict[str, Any] = field(default_factory=dict)
    rl_games: dict[str, Any] = field(default_factory=dict)
    sb3: dict[str, Any] = field(default_factory=dict)
    skrl: dict[str, Any] = field(default_factory=dict)
    torchrl: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _require_positive(self, "num_envs", "iterations", "horizon", "epochs", "minibatches")
        _require_positive(self, "memory_size", "initial_std", "clip", "learning_rate")
        _require_positive(self, "target_kl", "max_grad_norm", "eval_every")
        for name in "gamma", "lam":
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name}: must be between 0 and 1, not {getattr(self, name)}")
        if any(width < 1 for width in self.hidden):
            raise InputError(f"hidden: widths must be above 0, not {list(self.hidden)}")
        if not all(1 <= number <= 1024 for layer in self.cnn for number in layer):
            raise InputError("cnn: channels, kernels and strides must be from 1 to 1024")
        if self.minibatches > self.num_envs * self.horizon:
            raise InputError(
                f"minibatches: {self.minibatches} is more than the "
                f"{self.num_envs * self.horizon} samples of an iteration (num_envs x horizon)"
            )
