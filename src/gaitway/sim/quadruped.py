"""A four-legged robot whose settings follow from its file."""

import numpy as np

from gaitway.config import Patterns
from gaitway.sim.anatomy import Leg, find_legs, geoms_named
from gaitway.sim.legged import Legged
from gaitway.sim.stance import find_stance

# In a `Legged`'s units of torque and time.
_STIFFNESS = 1.5
_DAMPING_TIME = 0.15
_EFFORT = 0.8


class Quadruped(Legged):
    """A `Legged` that trots. Its `feet` are four geoms, each named itself or by its link."""

    sides = ("front left", "front right", "hind left", "hind right")
    phases = (1, -1, -1, 1)
    stride_time = 2.05

    def _find_legs(self, feet: Patterns | None) -> list[Leg]:
        model = self.file_model
        legs = find_legs(model, None if feet is None else geoms_named(model, feet))
        self.feet = self.foot_geoms = tuple(model.geom(leg.foot).name for leg in legs)
        return legs

    def _find_stance(self, must_stand: bool) -> np.ndarray:
        return find_stance(self.file_model, self.legs, must_stand)

    def _suited_drive(self, joint: int, inertia: float) -> tuple[float, float, float]:
        stiffness = _STIFFNESS * self.torque_scale
        damping = _DAMPING_TIME * self.time_scale * stiffness
        # A light link, such as a gripper's, would chatter in the file's own time step.
        softening = min(1, inertia / self.file_model.opt.timestep / damping)
        return stiffness * softening, damping * softening, _EFFORT * self.torque_scale
