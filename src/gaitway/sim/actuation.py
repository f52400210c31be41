"""A robot's drives in a running scene: their targets, gains and delays."""

import math
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor

from gaitway.rows import Columns, put
from gaitway.sim.drives import Drive

if TYPE_CHECKING:
    from gaitway.sim.scene import Scene

Target = Literal["pos", "vel", "effort"]


class Actuation:
    """Has one column for each of `drives`, which hold the positions `rest` until told otherwise."""

    def __init__(self, scene: "Scene", drives: list[Drive], rest: list[float]) -> None:
        self._scene, model, owner, count = scene, scene.model, scene.owner, len(drives)
        self._first = len(model.actuator_trnid) - count
        self._ctrl = slice(model.nu - count, None)
        self._forces = scene.backend.trace("actuator_force")[:, :, : model.nout]
        self._rest = owner.tensor(rest)
        self.targets = {
            target: owner.buffer(f"{target}_target", count, lasting=target == "pos")
            for target in ("pos", "vel", "effort")
        }
        self.stiffness, self.damping = (
            owner.buffer(name, count, lasting=True) for name in ("stiffness", "damping")
        )
        self.stiffness[:] = owner.tensor([drive.stiffness for drive in drives])
        self.damping[:] = owner.tensor([drive.damping for drive in drives])
        self._slopes = owner.tensor([drive.slope for drive in drives])
        self._limits = owner.tensor([d.effort_limit if d.slope else math.inf for d in drives])
        self._motors = self._slopes.nonzero()[:, 0]
        self._delay = max((drive.delay for drive in drives), default=0)
        if self._delay:
            self._queue = owner.buffer("queue", self._delay, 3, count, lasting=True)
            early = owner.tensor([self._delay - drive.delay for drive in drives]).long()
            self._places = torch.arange(scene.substeps, device=owner.device)[:, None] + early

    def reset(self, mask: Tensor) -> None:
        self.settle(mask, self._rest)

    def settle(self, mask: Tensor, pos: Tensor, columns: Columns | None = None) -> None:
        """Give the rows in `mask` position targets that they seem always to have had."""
        put(self.targets["pos"], mask, pos, columns)
        if self._delay:
            put(self._queue, mask, torch.stack(list(self.targets.values()), 1)[:, None])
        self.hold(mask)

    def hold(self, mask: Tensor) -> None:
        """Make the physics' controls those of the present targets, as sensors should find them."""
        ctrl = _control(self.stiffness, self.damping, *self.targets.values())
        self._scene.write("ctrl", self._ctrl, mask, ctrl)

    def controls(self, substeps: int) -> Tensor | None:
        """Pass the targets on to the physics. If they differ by substep, returns all controls."""
        ctrl = self._scene.backend.state("ctrl")
        if not self._delay:
            ctrl[:, self._ctrl] = _control(self.stiffness, self.damping, *self.targets.values())
            return None
        newest = torch.stack(list(self.targets.values()), 1)[:, None]
        queue = torch.cat([self._queue, newest.expand(-1, substeps, -1, -1)], 1)
        self._queue.copy_(queue[:, substeps:])
        controls = _control(self.stiffness[:, None], self.damping[:, None], *queue.unbind(2))
        ctrl = ctrl[:, None].repeat(1, substeps, 1)
        ctrl[:, :, self._ctrl] = controls.gather(
            1, self._places[:substeps].expand(len(ctrl), -1, -1)
        )
        return ctrl

    def efforts(self) -> Tensor:
        """What each drive applied in each substep. Shape (num_envs, substeps, drives)."""
        first = self._forces.shape[2] - len(self._rest)
        efforts = self._forces[:, :, first:].float()
        if not len(self._motors):
            return efforts
        brakes = self._forces[:, :, first - len(self._motors) : first].float()
        return efforts.index_add(2, self._motors, brakes).clamp_(-self._limits, self._limits)

    def write_gains(
        self,
        mask: Tensor,
        columns: Columns,
        stiffness: Tensor | float | None,
        damping: Tensor | float | None,
    ) -> None:
        bias = self._scene.backend.parameter("actuator_biasprm")[:, self._first :]
        if stiffness is not None:
            put(self.stiffness, mask, stiffness, columns)
            put(bias[:, :, 1], mask, -self.stiffness)
        if damping is not None:
            put(self.damping, mask, damping, columns)
            put(bias[:, :, 2], mask, self._slopes - self.damping)
        self.hold(mask)


def _control(kp: Tensor, kd: Tensor, pos: Tensor, vel: Tensor, effort: Tensor) -> Tensor:
    return effort.addcmul(kp, pos).addcmul_(kd, vel)
