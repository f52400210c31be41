"""The sizes of MuJoCo Warp's buffers, which are fixed while a graph runs, and when they grow."""

import logging

import mujoco
import torch
from mujoco_warp import OverflowType

from gaitway.sim.backend import Owner
from gaitway.sim.physics import Physics

logger = logging.getLogger("gaitway")

FAULTS = int(OverflowType.ALL & ~(OverflowType.ITERATIONS | OverflowType.LS_ITERATIONS))
"""What makes a world's step wrong. A solver that stops at its limit does so in MuJoCo too."""

_CONTACTS = OverflowType.BROADPHASE | OverflowType.NARROWPHASE | OverflowType.CCD
_CONSTRAINTS = OverflowType.NEFC | OverflowType.NJMAX_NNZ
_MATCHES = OverflowType.CONTACT_MATCH | OverflowType.TACTILE
_FIXED = {
    OverflowType.HFIELD: "a geom touched too many cells of a height field",
    OverflowType.EPA_HORIZON: "the depth of a contact between two convex geoms was not found",
}
_NEARLY_FULL = 0.75
_LONGEST_WAIT = 32


class Room:
    """For `contacts` in the average world, `constraints` in each, and `matches` of each sensor."""

    def __init__(
        self, model: mujoco.MjModel, start: mujoco.MjData, physics: Physics, owner: Owner
    ) -> None:
        """`start` has been through `mj_forward` at the default pose."""
        off, stages = model.opt.disableflags, mujoco.mjtDisableBit
        self.contacts = physics.contact_buffer or max(32, 2 * start.ncon)
        self.constraints = physics.constraint_buffer or _whole_tiles(max(64, 2 * start.nefc))
        self.matches = 64
        if off & stages.mjDSBL_CONSTRAINT.value:  # with no room, Warp skips the stage
            self.contacts = self.constraints = 0
        if off & stages.mjDSBL_CONTACT.value:
            self.contacts = 0
        self.seen = torch.zeros(3, dtype=torch.int32, device=owner.device)
        """What the `tally` kernel has kept since the last look."""
        self.ran_out = False
        """Set when a buffer is found to have overflowed."""
        self._worlds, self._told = owner.num_envs, 0
        self._wait = self._left = 1

    def review(self, now: bool = False) -> bool:
        """True if a size grew. On a GPU it looks less often the longer that none has."""
        self._left -= 1
        if self._left and not now:
            return False
        contacts, constraints, faults = self.seen.tolist()
        self.seen.zero_()
        grew = self._grow(-(-contacts // self._worlds), constraints, faults)
        for fault, cause in _FIXED.items():
            if faults & fault & ~self._told:
                logger.warning("in MuJoCo Warp, %s. Such envs end as diverged", cause)
        self._told |= faults
        is_free = self.seen.is_cpu
        self._wait = self._left = 1 if grew or is_free else min(2 * self._wait, _LONGEST_WAIT)
        return grew

    def _grow(self, contacts: int, constraints: int, faults: int) -> bool:
        before = self.contacts, self.constraints, self.matches
        if faults & _CONTACTS or contacts > _NEARLY_FULL * self.contacts:
            self.contacts = 2 * max(contacts, self.contacts)
        if faults & _CONSTRAINTS or constraints > _NEARLY_FULL * self.constraints:
            self.constraints = _whole_tiles(2 * max(constraints, self.constraints))
        if faults & _MATCHES:
            self.matches *= 2
        if faults & (_CONTACTS | _CONSTRAINTS | _MATCHES):
            self.ran_out = True
            logger.warning(
                "MuJoCo Warp ran out of room for contacts or constraints, and the envs concerned "
                "ended as diverged. It now has physics.contact_buffer=%d and "
                "physics.constraint_buffer=%d, and %d contacts for each sensor",
                self.contacts,
                self.constraints,
                self.matches,
            )
        return before != (self.contacts, self.constraints, self.matches)


def _whole_tiles(rows: int) -> int:
    """Warp pads its rows to these anyway."""
    return -(-rows // 16) * 16
