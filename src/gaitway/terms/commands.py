"""What the policy is asked to do."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaitway.env import Mirror
from gaitway.errors import InputError
from gaitway.managers import Command, TaskEnv
from gaitway.managers.task import Range
from gaitway.managers.timer import Timer
from gaitway.rows import maybe_any, put
from gaitway.sim import Legged
from gaitway.terms.ranges import bounds


class UniformVelocityCommand(Command):
    """Forward speed, sideways speed and yaw rate, drawn anew after a time drawn from `seconds`.

    A share `standing` of the draws is zero.
    """

    unit = "m/s, m/s, rad/s"
    frame = "base"

    def __init__(
        self,
        env: TaskEnv,
        *,
        vx: Range = (-1.0, 1.0),
        vy: Range = (-0.5, 0.5),
        yaw_rate: Range = (-1.0, 1.0),
        seconds: Range = (3.0, 6.0),
        standing: float = 0.0,
    ) -> None:
        if not 0 <= standing <= 1:
            raise InputError(f"standing: must be between 0 and 1, not {standing}")
        self._random, self._standing = env.random, standing
        self._low, self._high = bounds(env, vx=vx, vy=vy, yaw_rate=yaw_rate)
        self._timer = Timer(env, seconds)
        self.value = env.buffer("value", 3, lasting=True)
        self.scale = env.buffer("scale", 1, fill=1, lasting=True)
        """Multiplies each draw. A curriculum may change it."""

    def reset(self, mask: Tensor) -> None:
        drawn = self._random.uniform(self._low, self._high, 3).mul_(self.scale)
        if self._standing:
            drawn *= self._random.uniform(0, 1, 1) >= self._standing
        put(self.value, mask, drawn)
        self._timer.restart(mask)

    def update(self) -> None:
        due = self._timer.tick()
        if maybe_any(due):
            self.reset(due)

    def mirror(self) -> Mirror:
        return Mirror.of((1, -1, -1))


class GaitClock(Command):
    """The sine and cosine of a stride's phase. A null `frequency`, in Hz, suits the robot's size.

    A stride is rounded to an even number of control steps, so that its halves mirror each other.
    """

    def __init__(self, env: TaskEnv, *, frequency: float | None = None) -> None:
        if frequency is None:
            if not isinstance(env.robot, Legged):
                raise InputError("frequency: can only be inferred for a Quadruped or a Biped")
            frequency = 1 / (env.robot.stride_time * env.robot.time_scale)
        if not 0 < frequency <= 0.25 / env.step_dt:
            raise InputError(f"frequency: must be above 0 and at most {0.25 / env.step_dt:g} Hz")
        self.period = 2 * round(0.5 / (frequency * env.step_dt))
        self.inferred: dict[str, Any] = {"frequency": round(1 / (self.period * env.step_dt), 4)}
        self._count = env.buffer("count", dtype=torch.int64)
        self.value = env.buffer("value", 2, lasting=True)
        # Half a step is added, so that the sine is never zero.
        angles = (np.arange(self.period) + 0.5) * (2 * np.pi / self.period)
        self.signals = env.tensor([np.sin(angles), np.cos(angles)])
        """The value at each step of a stride. Shape (2, period)."""
        self.following = torch.arange(self.period, device=env.device).roll(-1)
        """The step that follows each."""
        self._first, self._lines = self.signals[:, 0], self.value.T

    def reset(self, mask: Tensor) -> None:
        put(self.value, mask, self._first)

    def update(self) -> None:
        self._count.copy_(self.following.index_select(0, self._count))
        torch.index_select(self.signals, 1, self._count, out=self._lines)

    def mirror(self) -> Mirror:
        return Mirror.of((-1, -1))
