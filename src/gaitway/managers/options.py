"""The options of an observation term, which vectors and images share."""

import math

from gaitway.errors import InputError
from gaitway.managers.task import Observation, Range

MOST_FRAMES = 1000


def as_range(value: float | Range | None, otherwise: float) -> Range:
    if isinstance(value, tuple):
        return value
    return (-otherwise, otherwise) if value is None else (-value, value)


def check_options(term: Observation) -> None:
    for option, least in ("delay", 0), ("history", 1):
        if not least <= term[option] <= MOST_FRAMES:
            raise InputError(f"{option}: must be from {least} to {MOST_FRAMES}")
    for option in "noise", "noise_std", "bias", "clip":
        low, high = as_range(term[option], 0)
        if low > high or (option != "clip" and math.isinf(high - low)):
            raise InputError(f"{option}: cannot be {term[option]}")
    if math.isinf(term["scale"]):
        raise InputError("scale: must be finite")
