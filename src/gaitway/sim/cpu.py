"""Physics on CPU threads, through `mujoco.batch`."""

import re
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from gaitway import ranks
from gaitway.errors import InputError
from gaitway.sim.backend import PARAMETERS, WITHOUT_CONSTANTS, Owner

_NEEDED_VERSION = (4, 2)


def require_batch() -> None:
    """gaitway installs beside simulators that pin MuJoCo 3, but its own physics needs more."""
    if tuple(map(int, re.findall(r"\d+", mujoco.__version__)[:2])) < _NEEDED_VERSION:
        raise InputError(
            f"this task needs MuJoCo 4.2 or later, and {mujoco.__version__} is installed. "
            'Run: pip install "mujoco>=4.2"'
        )


class CpuBackend:
    """A `Backend` whose tensors are float64 views of a `mujoco.batch.Batch`."""

    def __init__(
        self, model: mujoco.MjModel, qpos: np.ndarray, substeps: int, threads: int, owner: Owner
    ) -> None:
        from mujoco import batch

        log = mujoco.MjLogConfig.get()
        if log.logfile == "MUJOCO_LOG.TXT":  # or a diverged world leaves it in the user's folder
            log.logto_file = False
            log.set()
        self._error = batch.SimulationError
        self._owner, self._substeps = owner, substeps
        self.batch = batch.Batch(
            model, owner.num_envs, min(threads or ranks.cores(), owner.num_envs)
        )
        self.batch.qpos[:] = qpos
        self._default = self.batch.state[0].copy()
        owner.adopt("physics.state", torch.from_numpy(self.batch.state))
        self._stage = np.zeros(owner.num_envs, np.int8)  # how far each world's outputs are current
        self._outputs: dict[str, np.ndarray] = {}
        self._records: dict[Any, np.ndarray] = {}
        self._tensors: dict[str, Tensor] = {}
        self._has_constants = False
        self.parameters: dict[str, Tensor] = {}

    def state(self, name: str) -> Tensor:
        if name not in self._tensors:
            self._tensors[name] = torch.from_numpy(self.batch.bind(name))
        return self._tensors[name]

    def output(self, name: str, stage: int, mask: Tensor | None = None) -> Tensor:
        if name not in self._outputs:
            self._outputs[name] = self.batch.bind(name)
            self._stage[:] = 0
        stale = self._stage < stage
        if mask is not None:
            stale &= mask.numpy()
        if stale.any():
            self._run(self.batch.forward, stale, stage)
            self._stage[stale] = stage
        return torch.from_numpy(self._outputs[name].copy())

    def trace(self, name: str) -> Tensor:
        if name not in self._records:
            shape = getattr(mujoco.MjData(self.batch.model), name).shape
            record = self._records[name] = np.zeros((self.batch.nsim, self._substeps, *shape))
            self._tensors[f"trace.{name}"] = torch.from_numpy(record)
            self._owner.adopt(f"physics.trace.{name}", self._tensors[f"trace.{name}"], fill=0)
        return self._tensors[f"trace.{name}"]

    def parameter(self, name: str) -> Tensor:
        if name not in self.parameters:
            with torch.inference_mode(False):  # a step may be first to ask, and it outlives that
                rows = torch.from_numpy(self.batch.expand(name))
            self.parameters[name] = self._owner.adopt(PARAMETERS + name, rows)
            if name not in WITHOUT_CONSTANTS:
                self._has_constants = True
                self.batch.set_const()
        return self.parameters[name]

    def touch(self, mask: Tensor) -> None:
        self._stage[mask.numpy()] = 0

    def derive(self, mask: Tensor) -> None:
        self.touch(mask)
        if self._has_constants:
            self.batch.set_const(mask.numpy())

    def step(self, ctrl: Tensor | None, substep: int | None = None) -> Tensor:
        self._stage[:] = 0
        count, out = self._substeps, self._records
        if substep is not None:
            count, out = 1, {name: record[:, :1].copy() for name, record in out.items()}
        controls = None if ctrl is None else ctrl.numpy()
        self._run(self.batch.rollout, count, controls, record=tuple(out), out=out)
        if substep is not None:
            for name, record in out.items():
                self._records[name][:, substep] = record[:, 0]
        # MuJoCo puts an unstable world back to its first pose, so only its counters tell.
        failed = self.batch.status != 0
        if np.count_nonzero(self.batch.warning):
            failed |= self.batch.warning[:, :, 1].any(1)
            self.batch.warning[:] = 0
        return torch.from_numpy(failed)

    def ray(
        self,
        origins: Tensor,
        directions: Tensor,
        mask: Tensor | None = None,
        groups: Sequence[int] | None = None,
        exclude: int = -1,
    ) -> tuple[Tensor, Tensor, Tensor]:
        seen = None if groups is None else np.isin(range(mujoco.mjNGROUP), groups)
        ids = None if mask is None else mask.numpy()
        found = self.batch.ray(origins.numpy(), directions.numpy(), seen, True, exclude, ids, True)
        distance, geom, normal = map(torch.from_numpy, found)
        return distance, geom, normal

    def reset(self, mask: Tensor) -> None:
        rows = mask.numpy().nonzero()[0]
        self.batch.state[rows] = self._default
        self.batch.warning[rows] = 0  # reading a diverged world may have raised some
        self._stage[rows] = 0

    def review(self) -> bool:
        return False

    def ran_out_of_room(self) -> bool:
        return False

    def close(self) -> None:
        """The batch's threads end with its last reference, and views of its memory are some."""
        self.__dict__.clear()

    def _run(self, call: Any, *args: Any, **kwargs: Any) -> None:
        try:
            call(*args, **kwargs)
        except self._error as error:
            if len(error.ids) == self.batch.nsim > 1:
                raise  # the fault is the model's, and no reset will mend it
