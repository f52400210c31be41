"""The one interface between simulators and learners."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.env.statistics import EpisodeStatistics
from gaitway.env.symmetry import Symmetry

Observations: TypeAlias = dict[str, Any]
"""Groups by name. A group is a tensor or a dict of tensors, each with one row per env."""

Step: TypeAlias = tuple[Observations, Tensor, Tensor, Tensor, dict[str, Any]]
Rows: TypeAlias = Sequence[int] | Tensor


class Env(ABC):
    """`num_envs` copies of a task, stepped together. Every env guarantees:

    1. Ended rows reset in the same step, and `obs` holds the new episode's first observation.
    2. `extras["final_obs"]` is what each row shows before any reset, on every step and row.
    3. The flags exclude each other. `truncated` means "bootstrap from `final_obs`".
    4. An episode limited to L steps lasts exactly L steps.
    5. What a step returned never changes afterwards.
    6. Reading observations changes nothing.
    7. Nothing of an episode survives a reset.
    8. A row does not depend on its neighbours.
    9. A diverged row ends alone, as terminated, and no NaN leaves the env.
    10. `state_dict` and `load_state_dict` give an exact resume, and rows can be copied.
    """

    num_envs: int
    device: torch.device
    step_dt: float
    max_episode_length: int
    episode_length_buf: Tensor
    is_finite_horizon: bool
    single_observation_space: spaces.Dict
    single_action_space: spaces.Space[Any]
    statistics: EpisodeStatistics
    action_bounds: list[Tensor]
    """The low and high ends of a Box of actions. Empty for discrete ones."""
    can_reset_alike: bool = True
    gives_copies: bool = False
    """True if the env keeps no hold on what a step returns, so that a caller need not copy it."""
    render_mode: str | None = None
    """It is "rgb_array" if `render` gives pictures."""

    @abstractmethod
    def step(self, action: Tensor) -> Step:
        """Advance every row. Returns `obs, reward, terminated, truncated, extras`."""

    @abstractmethod
    def reset(
        self, seed: int | None = None, env_ids: Rows | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        """Start new episodes in `env_ids` (indices or a mask; all by default). Returns all rows."""

    @abstractmethod
    def get_observations(self) -> Observations:
        """What the last step or reset returned."""

    def state_dict(self) -> dict[str, Tensor]:
        """A copy of everything that later steps depend on."""
        raise NotImplementedError(f"{type(self).__name__} cannot save its state")

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Return to a state from `state_dict`."""
        raise NotImplementedError(f"{type(self).__name__} cannot load a state")

    def copy_rows(self, source: Rows) -> None:
        """Make each row `i` a copy of row `source[i]`, with the same luck until it resets."""
        raise NotImplementedError(f"{type(self).__name__} cannot copy rows")

    def reset_alike(self, source: Tensor) -> None:
        """Reset every row, each `i` to the start that row `source[i]` gets."""
        self.reset()
        self.copy_rows(source)

    def progress(self) -> dict[str, Tensor]:
        """What a checkpoint keeps of the env: its whole state, if it can give that."""
        return self.state_dict()

    def resume(self, progress: dict[str, Tensor]) -> None:
        self.load_state_dict(progress)

    def symmetry(self) -> Symmetry | None:
        """The task's left-right symmetry, if it declares one."""
        return None

    def render(self) -> Any:
        """A uint8 picture (H, W, 3) of the scene, or one of each env. None without a renderer."""
        return None

    def close(self) -> None:  # noqa: B027 (not every env holds anything)
        """Release threads and memory. Closing twice is harmless."""

    @property
    def unwrapped(self) -> Any:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.num_envs} envs on {self.device}>"
