"""MuJoCo Warp's model, with the fields that differ by world in torch's memory."""

import copy
import dataclasses
from typing import Any

import mujoco
import mujoco_warp as mjw
import warp as wp
from torch import Tensor

from gaitway.errors import InputError
from gaitway.sim.backend import WITHOUT_CONSTANTS
from gaitway.sim.warp_kernels import place_geoms

# Warp has neither stage, and refuses a model that turns one off.
_ABSENT = mujoco.mjtDisableBit.mjDSBL_MIDPHASE.value | mujoco.mjtDisableBit.mjDSBL_AUTORESET.value
_PER_WORLD = {
    field.name
    for field in dataclasses.fields(mjw.Model)
    if getattr(field.type, "shape", ())[:1] == ("*",)
}
# `set_const` fills only as many rows as each of these has.
_CONSTANTS = (
    *("body_subtreemass", "body_invweight0", "dof_invweight0", "actuator_acc0", "eq_data"),
    *("tendon_length0", "tendon_invweight0", "wrap_prm", "cam_pos0", "cam_poscom0", "cam_mat0"),
)
_OF_SIZES = ("geom_aabb", "geom_rbound", "geom_fluid")  # large on a terrain, so kept apart
_OF_PLACES = "geom_pos", "geom_quat"


class WarpModel:
    """Make it, and call it, on Warp's device."""

    def __init__(self, model: mujoco.MjModel, worlds: int) -> None:
        self.host, self._worlds = copy.copy(model), worlds
        self.host.opt.disableflags &= ~_ABSENT
        if not model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_SPECULATIVE.value:
            # In Warp this only gives pairs of boxes their own collider, as MuJoCo does. Its
            # general one takes a tilted box's normal where a corner presses on a face.
            self.host.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_NATIVECCD.value
        if model.opt.solver == mujoco.mjtSolver.mjSOL_PGS.value:  # which Warp lacks
            self.host.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON  # finds the same forces
        try:
            self.arrays = mjw.put_model(self.host)
        except (NotImplementedError, ValueError) as error:
            raise InputError(
                f"MuJoCo Warp cannot simulate this model: {str(error).rstrip('.')}. "
                "MuJoCo can, on the CPU"
            ) from None
        self.arrays.opt.warn_overflow = 0  # or each world prints, in every substep
        self.has_constants = self._has_places = False
        self._rows: dict[str, Tensor] = {}
        # Warp frees memory with no regard to torch's streams, which may still be copying from it.
        self._replaced: list[Any] = []

    def vary(self, name: str) -> Tensor:
        """Give each world its own row of a field. It has the shape of MuJoCo's."""
        if name == "geom_priority":  # Warp has one for all worlds: the first's
            rows = self._take(name).repeat(self._worlds, 1)
            self.arrays.geom_priority = wp.from_torch(rows[0])
            return rows
        if name not in _PER_WORLD:
            raise InputError(f"MuJoCo Warp cannot vary {name} by env. MuJoCo can, on the CPU")
        if name not in WITHOUT_CONSTANTS:
            self.has_constants = True
            self._has_places |= name in (*_OF_PLACES, "body_pos", "body_quat")
            sizes = _OF_SIZES if name == "geom_size" else ()
            for field in (*_CONSTANTS, *sizes, *(_OF_PLACES if self._has_places else ())):
                self._expand(field)
        return self._expand(name).view(self._worlds, *getattr(self.host, name).shape)

    def set_constants(self, data: Any) -> None:
        """A job, which leaves only the state and the fixed geoms of `data` meaningful."""
        m = self.arrays
        mjw.set_const(m, data, restore=False)
        if self._has_places:
            given = m.geom_bodyid, m.geom_pos, m.geom_quat, data.xpos, data.xquat
            wp.launch(place_geoms, data.geom_xpos.shape, [*given, data.geom_xpos, data.geom_xquat])

    def _expand(self, name: str) -> Tensor:
        if name not in self._rows:
            shared, row = getattr(self.arrays, name), self._take(name)
            self._rows[name] = row.repeat(self._worlds, *[1] * (row.dim() - 1))
            if shared.size:
                setattr(self.arrays, name, wp.from_torch(self._rows[name], shared.dtype))
        return self._rows[name]

    def _take(self, name: str) -> Tensor:
        self._replaced.append(getattr(self.arrays, name))
        return wp.to_torch(self._replaced[-1])
