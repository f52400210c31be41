"""The two interfaces around a scene: the physics under it, and the env that owns its state."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

PARAMETERS = "physics.model."
"""What the names of per-world model fields begin with, in a saved state."""

WITHOUT_CONSTANTS = "geom_friction", "geom_priority", "actuator_biasprm", "actuator_forcerange"
"""Model fields from which no constant is derived."""


class Owner(Protocol):
    """Whatever resets, saves and copies a scene's state."""

    num_envs: int
    device: torch.device

    def buffer(
        self,
        name: str,
        *shape: int,
        dtype: torch.dtype = ...,
        fill: float = ...,
        lasting: bool = ...,
    ) -> Tensor: ...

    def adopt(self, name: str, tensor: Tensor, fill: float | None = None) -> Tensor: ...

    def tensor(self, values: Any) -> Tensor: ...


class Backend(Protocol):
    """Many worlds of one MuJoCo model. Fields have MuJoCo's names, and one row per world."""

    parameters: dict[str, Tensor]
    """The fields of the model that `parameter` was asked for, which may differ by world."""

    def state(self, name: str) -> Tensor:
        """A live field of the state, such as `qpos`. After writing to it, call `touch`."""

    def output(self, name: str, stage: int, mask: Tensor | None = None) -> Tensor:
        """A field such as `xpos`, computed up to the `mjtStage` for the present state.

        With a `mask`, only its rows need be. It is a copy, in the engine's precision.
        """

    def trace(self, name: str) -> Tensor:
        """A live record of a field in each substep of the last step. Zero after a reset.

        Ask for it before the first step: a field is recorded only from then on.
        """

    def parameter(self, name: str) -> Tensor:
        """A live field of the model, such as `body_mass`. After writing to it, call `derive`."""

    def touch(self, mask: Tensor) -> None:
        """Note that the state of these worlds was written."""

    def derive(self, mask: Tensor) -> None:
        """Recompute the constants that follow from the parameters of these worlds."""

    def step(self, ctrl: Tensor | None, substep: int | None = None) -> Tensor:
        """Run one control step, or one `substep` of it. Returns the worlds that became unstable.

        `ctrl` gives the controls of each substep. Without it, the state's `ctrl` is held.
        """

    def ray(
        self,
        origins: Tensor,
        directions: Tensor,
        mask: Tensor | None = None,
        groups: Sequence[int] | None = None,
        exclude: int = -1,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each ray's distance, geom and surface normal, in the worlds of `mask`. A miss gives -1.

        The rays broadcast to (worlds in the mask, rays, 3), and distances are in units of their
        length. They see geoms of these `groups` only, and none of the body `exclude`.
        On a GPU a `mask` makes it wait, since the result's size depends on it.
        """

    def reset(self, mask: Tensor) -> None:
        """Give these worlds the default state, with nothing of their past."""

    def review(self) -> bool:
        """Call between steps, outside any CUDA graph. It may wait for the device now and then.

        It grows or reports buffers that overflowed. True if memory moved: capture graphs again.
        """

    def ran_out_of_room(self) -> bool:
        """Whether worlds failed since the last call for a buffer that has now grown. It waits."""

    def close(self) -> None: ...
