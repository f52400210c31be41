"""Commands: what the policy is asked to do."""

from abc import ABC, abstractmethod

from torch import Tensor

from gaitway.env import Mirror


class Command(ABC):
    """Keeps `value`, of shape (num_envs, k). It is built as `cls(env, **settings)`."""

    value: Tensor
    unit: str = ""
    frame: str = ""

    @abstractmethod
    def reset(self, mask: Tensor) -> None:
        """Give the rows in `mask` the first command of an episode."""

    def update(self) -> None:  # noqa: B027 (a command may last an episode)
        """Move on by a step, after that step's rewards."""

    def mirror(self) -> Mirror | None:
        return None
