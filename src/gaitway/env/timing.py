"""Durations as whole numbers of steps."""

import math

from gaitway.errors import InputError


def steps_in(seconds: float, dt: float, name: str) -> int:
    """The steps of `dt` that it takes to cover the setting `name`, whatever the rounding."""
    if not 0 < seconds < math.inf:
        raise InputError(f"{name}: must be above 0 and finite, not {seconds}")
    return max(1, math.ceil(seconds / dt - 1e-6))


def substeps_in(control_dt: float, physics_dt: float) -> int:
    """The physics steps in one control step."""
    if not 0 < physics_dt < math.inf:
        raise InputError(f"physics_dt: must be above 0 and finite, not {physics_dt}")
    substeps = steps_in(control_dt, physics_dt, "control_dt")
    if not math.isclose(substeps * physics_dt, control_dt, rel_tol=1e-6):
        raise InputError(
            f"control_dt: {control_dt} s is not a whole number of steps of physics_dt, "
            f"{physics_dt} s"
        )
    return substeps
