"""Physics on a GPU, through MuJoCo Warp. It runs on a CPU too, slowly."""

import copy
import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp
from torch import Tensor

from gaitway.errors import InputError
from gaitway.rows import put
from gaitway.sim import warp_kernels as kernels
from gaitway.sim.backend import PARAMETERS, Owner
from gaitway.sim.physics import Physics
from gaitway.sim.rotations import quat_to_matrix
from gaitway.sim.warp_jobs import Jobs
from gaitway.sim.warp_model import WarpModel
from gaitway.sim.warp_room import FAULTS, Room

# In the order of `mjtState`, which is that of a saved state.
_STATE = (
    *("time", "qpos", "qvel", "act", "history", "qacc_warmstart", "ctrl", "qfrc_applied"),
    *("xfrc_applied", "eq_active", "mocap_pos", "mocap_quat", "userdata", "plugin_state"),
    "plastic",
)
_ADVANCED = "time", "qpos", "qvel", "act", "history", "qacc_warmstart", "ctrl", "plastic"
# Warp keeps these frames only as quaternions.
_QUATS = {f"{frame}mat": f"{frame}quat" for frame in ("x", "xi", "geom_x", "site_x")}
_Groups = wp.types.vector(mujoco.mjNGROUP, float)

# How far a pass goes. The first two skip collisions, which are most of the cost of the others.
_POSES, _DYNAMICS, _SENSORS, _FORCES = 1, 2, 3, 4
_SHORT_PASSES = dict.fromkeys(
    [
        *("xpos", "xquat", "xipos", "xiquat", "xanchor", "xaxis", "subtree_com", "cdof", "cinert"),
        *("geom_xpos", "geom_xquat", "site_xpos", "site_xquat", "cam_xpos", "cam_xmat"),
    ],
    _POSES,
) | dict.fromkeys(["M", "cvel", "qfrc_bias", "qfrc_gravcomp"], _DYNAMICS)


class WarpBackend:
    """A `Backend` whose tensors are float32, in memory that torch owns and Warp's kernels use.

    The state is one tensor, laid out as the CPU's is. Warp's `Data` is only a workspace that each
    job fills from it, so it can be replaced by a larger one between any two steps.
    """

    def __init__(
        self, model: mujoco.MjModel, qpos: np.ndarray, substeps: int, physics: Physics, owner: Owner
    ) -> None:
        self._owner, self._substeps, self._worlds = owner, substeps, owner.num_envs
        self._jobs = Jobs(owner.device)
        with self._jobs.scope():
            self._model = WarpModel(model, self._worlds)
        self._m = self._model.arrays
        self._m.opt.deterministic = physics.deterministic
        self._start, everything = mujoco.MjData(model), mujoco.mjtState.mjSTATE_INTEGRATION
        self._start.qpos = qpos
        default = np.zeros(mujoco.mj_stateSize(model, everything))
        mujoco.mj_getState(model, self._start, default, everything)
        mujoco.mj_forward(model, self._start)
        self._default, self._start_qpos = owner.tensor(default), owner.tensor(qpos)
        self._state = owner.adopt("physics.state", self._default.repeat(self._worlds, 1))
        widths = [mujoco.mj_stateSize(model, 1 << bit) for bit in range(len(_STATE))]
        self._fields = dict(zip(_STATE, self._state.split(widths, 1), strict=True))
        self._controls = self._zeros(substeps, model.nu)
        self._faults = self._zeros(dtype=torch.int32)
        self._room = Room(model, self._start, physics, owner)
        self._records: dict[str, Tensor] = {}
        self._traces: dict[str, Tensor] = {}
        self.parameters: dict[str, Tensor] = {}
        self._rays: dict[tuple[int, int], list[Tensor]] = {}
        self._has_moved = self._was_captured = False
        self._make_data()

    def state(self, name: str) -> Tensor:
        return self._fields[name].view(self._worlds, *self._shape(name))

    def output(self, name: str, stage: int, mask: Tensor | None = None) -> Tensor:
        source = _QUATS.get(name, name)
        values = self._view(source)
        self._compute(_SHORT_PASSES.get(source, _FORCES if stage > 2 else _SENSORS))
        values = _matrices(values) if name in _QUATS else values.clone()
        return values.reshape(self._worlds, *self._shape(name))

    def trace(self, name: str) -> Tensor:
        if name not in self._traces:
            source = _QUATS.get(name, name)
            self._view(source)
            self._move()
            if source not in self._records:
                self._records[source] = self._zeros(self._substeps, *self._shape(source))
            record = self._records[source]
            if name in _QUATS:
                record = self._zeros(self._substeps, *self._shape(name))
            self._traces[name] = self._owner.adopt(f"physics.trace.{name}", record, fill=0)
        return self._traces[name]

    def parameter(self, name: str) -> Tensor:
        if name not in self.parameters:
            self._move()
            # A step may be first to ask, and it outlives that.
            with torch.inference_mode(False), self._jobs.scope():
                rows = self._model.vary(name)
            self.parameters[name] = self._owner.adopt(PARAMETERS + name, rows)
            self._set_constants()
        return self.parameters[name]

    def touch(self, mask: Tensor) -> None:
        self._computed = 0

    def derive(self, mask: Tensor) -> None:
        self._set_constants()  # of all worlds: the others' come out as they were

    def step(self, ctrl: Tensor | None, substep: int | None = None) -> Tensor:
        substeps = range(self._substeps) if substep is None else range(substep, substep + 1)
        part = slice(substeps.start, substeps.stop)
        if ctrl is not None:
            self._controls[:, part] = ctrl
        is_held = ctrl is None
        self._jobs.run(("step", substeps, is_held), partial(self._step, substeps, is_held))
        self._computed = 0
        for name, source in _QUATS.items():
            if name in self._traces:
                self._traces[name][:, part] = _matrices(self._records[source][:, part])
        failed = (self._faults & FAULTS).bool()
        self._faults.zero_()
        return failed

    def ray(
        self,
        origins: Tensor,
        directions: Tensor,
        mask: Tensor | None = None,
        groups: Sequence[int] | None = None,
        exclude: int = -1,
    ) -> tuple[Tensor, Tensor, Tensor]:
        count = torch.broadcast_shapes(origins.shape, directions.shape, (1, 3))[-2]
        if (count, exclude) not in self._rays:
            with torch.inference_mode(False):
                geom = self._zeros(count, dtype=torch.int32)
                self._rays[count, exclude] = [
                    *(self._zeros(count, 3) for _ in range(3)),
                    *(self._zeros(count), geom, torch.full_like(geom[0], exclude)),
                ]
        starts, ways, normal, distance, geom, hidden = self._rays[count, exclude]
        rows = slice(None) if mask is None else mask
        starts[rows], ways[rows] = origins.float(), directions.float()
        seen = tuple(groups is None or group in groups for group in range(mujoco.mjNGROUP))

        def cast() -> None:
            vectors = [wp.from_torch(tensor, wp.vec3) for tensor in (starts, ways, normal)]
            numbers = map(wp.from_torch, (hidden, distance, geom))
            mjw.rays(self._m, self._d, *vectors[:2], _Groups(*seen), True, *numbers, vectors[2])

        self._compute(_POSES)
        self._jobs.run(("rays", count, exclude, seen), cast)
        return distance[rows].clone(), geom[rows].clone(), normal[rows].clone()

    def reset(self, mask: Tensor) -> None:
        put(self._state, mask, self._default)
        self._faults.masked_fill_(mask, 0)
        self._computed = 0

    def review(self) -> bool:
        self._computed = 0  # a replayed graph steps the worlds with no call to this object
        self._make_room(now=False)
        has_moved, self._has_moved = self._has_moved, False
        return has_moved

    def ran_out_of_room(self) -> bool:
        self._make_room(now=True)
        ran_out, self._room.ran_out = self._room.ran_out, False
        return ran_out

    def close(self) -> None:
        self._jobs.forget()
        self.__dict__.clear()

    def _zeros(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.zeros(self._worlds, *shape, dtype=dtype, device=self._owner.device)

    def _shape(self, name: str) -> tuple[int, ...]:
        return np.shape(getattr(self._start, name))

    def _move(self) -> None:
        """Note that graphs are about to lose the memory that they use, or to lack some work."""
        self._jobs.forget()
        self._has_moved = True

    def _make_room(self, now: bool) -> None:
        if self._room.review(now):
            self._move()
            self._make_data()

    def _make_data(self) -> None:
        room, host = self._room, self._model.host
        self._d: Any = None  # frees the old one first
        self._views: dict[str, Tensor] = {}
        with self._jobs.scope():
            self._d = mjw.make_data(host, self._worlds, room.contacts, njmax=room.constraints)
            self._d.overflow = wp.from_torch(self._faults)
        self._m.opt.contact_sensor_maxmatch = max(room.matches, self._m.opt.contact_sensor_maxmatch)
        self._set_constants()

    def _array(self, name: str) -> Any:
        """A field of the workspace, as one row of floats for each world."""
        array = getattr(self._d, name)
        return array.view(wp.float32).reshape((self._worlds, -1))

    def _view(self, name: str) -> Tensor:
        if name not in self._views:
            array = getattr(self._d, name, None)
            if not isinstance(array, wp.array) or not hasattr(self._start, name):
                raise InputError(f"MuJoCo Warp does not compute {name}. MuJoCo does, on the CPU")
            with torch.inference_mode(False):
                self._views[name] = wp.to_torch(array)
        return self._views[name]

    def _set_constants(self) -> None:
        self._computed = 0
        if self._model.has_constants:
            self._jobs.run("constants", partial(self._model.set_constants, self._d))

    def _compute(self, extent: int) -> None:
        is_captured = self._jobs.is_torch_capturing
        # A graph cannot rely on a pass that is not in it, and capturing one computes nothing.
        if extent > self._computed or is_captured != self._was_captured:
            self._jobs.run(("pass", extent), partial(self._pass, extent))
            self._computed, self._was_captured = extent, is_captured

    # The rest are jobs and their parts: they call nothing of torch's that does any work.

    def _pass(self, extent: int) -> None:
        m, d = self._m, self._d
        self._load()
        if extent >= _SENSORS:
            self._simulate(mjw.forward if extent == _FORCES else mjw.step1)
            return
        if extent == _POSES:
            mjw.fwd_kinematics(m, d)
            return
        options = copy.copy(m.opt)
        options.disableflags |= int(mjw.DisableBit.CONSTRAINT)
        unconstrained = dataclasses.replace(m, opt=options)
        mjw.fwd_position(unconstrained, d, factorize=False)
        mjw.fwd_velocity(unconstrained, d)

    def _step(self, substeps: range, is_held: bool) -> None:
        self._load()
        for substep in substeps:
            if not is_held:
                self._copy_in("ctrl", self._controls, substep)
            self._simulate(mjw.step)
            # The solver gives up on a force whose square overflows, and leaves no sign of that.
            wp.launch(kernels.check, self._worlds, [self._d.qfrc_smooth, self._d.overflow])
            for name, record in self._records.items():
                self._copy_out(name, record, substep)
        for name in _ADVANCED:
            self._copy_out(name, self._fields[name])

    def _simulate(self, stages: Any) -> None:
        d, start, seen = self._d, wp.from_torch(self._start_qpos), wp.from_torch(self._room.seen)
        state = d.qpos, d.qvel, d.qacc_warmstart, d.ctrl
        wp.launch(kernels.contain, self._worlds, [start, *state, d.overflow])
        stages(self._m, d)
        wp.launch(kernels.tally, self._worlds, [d.nacon, d.ncollision, d.nefc, d.overflow, seen])

    def _load(self) -> None:
        for name, field in self._fields.items():
            if name != "eq_active":
                self._copy_in(name, field)
            elif field.numel():
                flags = self._d.eq_active
                wp.launch(kernels.copy_to_flags, flags.shape, [wp.from_torch(field), flags])

    def _copy_in(self, name: str, source: Tensor, substep: int | None = None) -> None:
        if source.numel():
            target = self._array(name)
            wp.launch(kernels.copy, target.shape, [_rows(source, substep), target])

    def _copy_out(self, name: str, target: Tensor, substep: int | None = None) -> None:
        if target.numel():
            source = self._array(name)
            wp.launch(kernels.copy, source.shape, [source, _rows(target, substep)])


def _rows(tensor: Tensor, substep: int | None) -> Any:
    return wp.from_torch(tensor if substep is None else tensor[:, substep].view(len(tensor), -1))


def _matrices(quats: Tensor) -> Tensor:
    return quat_to_matrix(quats.reshape(-1, 4)).reshape(*quats.shape[:-1], 9)
