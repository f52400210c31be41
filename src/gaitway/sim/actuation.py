"""A robot's drives in a running scene: their targets, gains and delays."""

import math
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor

from gaitway.config import Patterns
from gaitway.rows import Columns, as_columns, put
from gaitway.sim.drives import Drive

if TYPE_CHECKING:
    from gaitway.sim.scene import Scene

Target = Literal["pos", "vel", "effort"]


class Actuation:
    """Has one column for each of `drives`, which hold the positions `rest` until told otherwise.

    What only some tasks vary by env costs nothing until its `vary_` method is called.
    """

    latency: Tensor
    """Physics steps by which each env's targets are late, beyond the drives' own delays."""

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
        self._delays = owner.tensor([drive.delay for drive in drives]).long()
        self._delay = self._most_latency = 0
        self._strength: Tensor | None = None
        self._bias: Tensor | None = None
        self._extend_queue(max((drive.delay for drive in drives), default=0))

    def _extend_queue(self, steps: int) -> None:
        if steps:
            self._delay += steps
            owner, count = self._scene.owner, len(self._rest)
            self._queue = owner.buffer("queue", self._delay, 3, count, lasting=True)
            substeps = torch.arange(self._scene.substeps, device=owner.device)
            self._places = substeps[:, None] + self._delay - self._delays

    def vary_latency(self, most: int) -> None:
        """Make room for a `latency` of up to `most`."""
        if not hasattr(self, "latency"):
            self.latency = self._scene.owner.buffer("latency", dtype=torch.int64, lasting=True)
        self._extend_queue(max(0, most - self._most_latency))
        self._most_latency = max(most, self._most_latency)

    def vary_strength(self) -> None:
        if self._strength is None:
            self._strength = self._scene.owner.buffer(
                "strength", len(self._rest), fill=1, lasting=True
            )

    def vary_encoders(self) -> None:
        if self._bias is None:
            robot, owner = self._scene.robot, self._scene.owner
            # By place in `qpos`. The last column stays zero, for tendons.
            self._bias = owner.buffer("bias", self._scene.model.nq + 1, lasting=True)
            joints = [
                self._scene.model.joint(name) if name in robot.joints else None
                for name in robot.drives
            ]
            places = [int(joint.qposadr[0]) if joint else self._scene.model.nq for joint in joints]
            self._encoders = as_columns(places, owner.device)

    def encoders(self, joints: Patterns) -> Tensor:
        """Joint positions as the robot itself reads them. Shape (num_envs, joints)."""
        robot = self._scene.robot
        pos = robot.joint_pos(joints)
        return pos if self._bias is None else pos + self._bias[:, robot.columns("qpos", joints)]

    def reset(self, mask: Tensor) -> None:
        self.settle(mask, self._rest)

    def settle(self, mask: Tensor, pos: Tensor, columns: Columns | None = None) -> None:
        """Give the rows in `mask` position targets that they seem always to have had."""
        put(self.targets["pos"], mask, pos, columns)
        if self._delay:
            put(self._queue, mask, self._newest().movedim(-1, 0))
        self.hold(mask)

    def hold(self, mask: Tensor) -> None:
        """Make the physics' controls those of the present targets, as sensors should find them."""
        self._scene.write("ctrl", self._ctrl, mask, self._control(*self.targets.values()))

    def controls(self, substeps: int) -> Tensor | None:
        """Pass the targets on to the physics. If they differ by substep, returns all controls."""
        ctrl = self._scene.backend.state("ctrl")
        if not self._delay:
            ctrl[:, self._ctrl] = self._control(*self.targets.values())
            return None
        # With rows last, which is how buffers lie in memory.
        waiting = self._queue.movedim(0, -1)
        queue = torch.cat([waiting, self._newest().expand(substeps, -1, -1, -1)])
        waiting.copy_(queue[substeps:])
        controls = self._control(*queue.mT.unbind(1)).mT
        places = self._places[:substeps, :, None]
        places = places - self.latency if self._most_latency else places.expand(-1, -1, len(ctrl))
        ctrl = ctrl[:, None].repeat(1, substeps, 1)
        ctrl[:, :, self._ctrl] = controls.gather(0, places).movedim(-1, 0)
        return ctrl

    def _newest(self) -> Tensor:
        """The targets, as an entry of the queue. Shape (1, 3, drives, num_envs)."""
        return torch.stack([target.T for target in self.targets.values()])[None]

    def _control(self, pos: Tensor, vel: Tensor, effort: Tensor) -> Tensor:
        """The part of the drives' law that the targets fix. Each ends in (num_envs, drives)."""
        if self._bias is not None:
            pos = pos - self._bias[:, self._encoders]
        control = effort.addcmul(self.stiffness, pos).addcmul_(self.damping, vel)
        return control if self._strength is None else control.mul_(self._strength)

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
        for gain, value in (self.stiffness, stiffness), (self.damping, damping):
            if value is not None:
                put(gain, mask, value, columns)
        strength = 1 if self._strength is None else self._strength
        bias = self._scene.backend.parameter("actuator_biasprm")[:, self._first :]
        if stiffness is not None:
            put(bias[:, :, 1], mask, -self.stiffness * strength)
        if damping is not None:
            put(bias[:, :, 2], mask, (self._slopes - self.damping) * strength)
        self.hold(mask)

    def write_strength(self, mask: Tensor, columns: Columns, strength: Tensor) -> None:
        """Scale whole drives. A DC motor's effort limit is the one thing that stays."""
        assert self._strength is not None
        put(self._strength, mask, strength, columns)
        scene, first, motors = self._scene, self._first, self._motors
        limits = scene.owner.tensor(scene.model.actuator_forcerange[first:])
        forces = scene.backend.parameter("actuator_forcerange")[:, first:]
        put(forces, mask, limits * self._strength[:, :, None])
        brakes = scene.backend.parameter("actuator_biasprm")[:, first - len(motors) : first, 2]
        put(brakes, mask, (-self._slopes * self._strength)[:, motors])
        self.write_gains(mask, slice(None), self.stiffness, self.damping)

    def write_encoder_bias(self, mask: Tensor, joints: Patterns, bias: Tensor) -> None:
        assert self._bias is not None
        put(self._bias, mask, bias, self._scene.robot.columns("qpos", joints))
        self.hold(mask)
