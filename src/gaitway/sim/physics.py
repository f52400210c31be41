"""The solver options that a task may set."""

from dataclasses import dataclass
from typing import Literal

import mujoco

from gaitway.errors import InputError

Stage = Literal["constraint", "contact", "limit", "frictionloss", "island", "midphase"]


@dataclass(frozen=True)
class Physics:
    """MuJoCo's options. Each that is null keeps the value in the robot's file."""

    integrator: Literal["euler", "rk4", "implicit", "implicitfast", "discrete"] | None = None
    cone: Literal["pyramidal", "elliptic"] | None = None
    impratio: float | None = None
    iterations: int | None = None
    ls_iterations: int | None = None
    tolerance: float | None = None
    noslip_iterations: int | None = None
    disable: tuple[Stage, ...] = ()
    """Stages to skip. A small model pays noticeably for those that it does not use."""
    max_speed: float = 1e4
    """A world in which anything moves faster, in m/s or rad/s, has diverged."""
    threads: int = 0
    """0 uses every core."""
    engine: Literal["mujoco", "warp"] | None = None
    """By default MuJoCo on the CPU, and MuJoCo Warp on a GPU. The rest are for Warp alone."""
    contact_buffer: int | None = None
    """Room for this many contacts in the average world, at first. It grows as needed."""
    constraint_buffer: int | None = None
    """Room for this many constraint rows in each world, at first. It grows as needed."""
    deterministic: bool = False
    """Fix the order of contacts and of sums, which on a GPU varies from run to run. Slower."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            may_be_zero = name in ("threads", "tolerance", "noslip_iterations", "deterministic")
            if isinstance(value, int | float) and (
                not 0 <= value <= 1e9 or (value == 0 and not may_be_zero)
            ):
                raise InputError(f"{name}: cannot be {value}")

    def apply(self, option: mujoco.MjOption) -> None:
        if self.integrator:
            option.integrator = getattr(mujoco.mjtIntegrator, f"mjINT_{self.integrator.upper()}")
        if self.cone:
            option.cone = getattr(mujoco.mjtCone, f"mjCONE_{self.cone.upper()}")
        for name in "impratio", "iterations", "ls_iterations", "tolerance", "noslip_iterations":
            if getattr(self, name) is not None:
                setattr(option, name, getattr(self, name))
        for stage in self.disable:
            option.disableflags |= getattr(mujoco.mjtDisableBit, f"mjDSBL_{stage.upper()}").value
