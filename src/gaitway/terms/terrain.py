"""Sensing a terrain, starting on it, and moving through its levels."""

import math

import numpy as np
import torch
from torch import Tensor

from gaitway.config import at
from gaitway.env import Mirror
from gaitway.errors import InputError
from gaitway.managers import Command, TaskEnv
from gaitway.managers.observations import Meaning
from gaitway.managers.task import Range
from gaitway.rows import maybe_any, put
from gaitway.sim import Terrain
from gaitway.sim.legged import legged
from gaitway.sim.rotations import turn_about_z
from gaitway.sim.terrain import TILE
from gaitway.terms.ranges import bounds

_MOST_POINTS = 10_000


def _terrain(env: TaskEnv) -> Terrain:
    terrain = legged(env.robot).terrain
    if terrain is None:
        raise InputError("needs a Terrain among the task's objects")
    return terrain


class height_scan:
    """The base's height above each point of a level grid that turns with its heading.

    The grid has `points` along x and along y, `spacing` apart and centred `ahead` of the base. They
    are listed from back to front, and in each row from right to left.
    """

    def __init__(
        self,
        env: TaskEnv,
        *,
        points: tuple[int, int] = (9, 5),
        spacing: float = 0.1,
        ahead: float = 0.0,
    ) -> None:
        if min(points) < 1 or math.prod(points) > _MOST_POINTS:
            raise InputError(f"points: must make from 1 to {_MOST_POINTS}, unlike {list(points)}")
        if not 0 < spacing < math.inf or math.isinf(ahead):
            raise InputError("spacing must be above 0, and it and ahead must be finite")
        self._robot = legged(env.robot)
        x, y = ((np.arange(count) - (count - 1) / 2) * spacing for count in points)
        self._x, self._y = (
            env.tensor(along.reshape(-1, 1)) for along in np.meshgrid(x + ahead, y, indexing="ij")
        )
        self._grid = f"{type(self)} {points} {spacing} {ahead}"  # groups with one grid share a scan
        flipped = np.arange(len(self._x)).reshape(points)[:, ::-1].ravel().tolist()
        frame = (
            f"heading: x from {x[0] + ahead:g} to {x[-1] + ahead:g}, "
            f"and within each y from {y[0]:g} to {y[-1]:g}, by {spacing:g}"
        )
        self.meaning = Meaning("m", frame, Mirror.of([1] * len(flipped), flipped))

    def __call__(self, env: TaskEnv) -> Tensor:
        return env.scene.cached(self._grid, self._scan)

    def _scan(self) -> Tensor:
        robot = self._robot
        x, y, z = robot.base_pos.unbind(1)
        if robot.terrain is None:
            return z[:, None].expand(-1, len(self._x))
        forward = robot.base_rotation[:, :2, 0].T
        cos, sin = forward / (forward * forward).sum(0).sqrt_().clamp_(min=1e-6)
        along_x = x.addcmul(self._x, cos).addcmul_(self._y, sin, value=-1)
        along_y = y.addcmul(self._x, sin).addcmul_(self._y, cos)
        return (z - robot.terrain.height(along_x, along_y)).T


class reset_on_terrain:
    """Put the base anywhere on its env's level of the terrain, with its feet above the ground."""

    def __init__(self, env: TaskEnv, *, yaw: Range = (-math.pi, math.pi)) -> None:
        self._terrain, robot = _terrain(env), legged(env.robot)
        self._bounds = bounds(env, x=(0, TILE), y=(0, self._terrain.columns * TILE), yaw=yaw)
        self._quat = robot.default_base_pose[3:]
        tips = [leg.tip_position(robot.standing)[:2] for leg in robot.legs]
        self._tips = env.tensor(tips).T[:, :, None]

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        x, y, yaw = env.random.uniform(*self._bounds, 3).unbind(1)
        x, cos, sin, (ahead, aside) = (
            x + self._terrain.level * TILE,
            yaw.cos(),
            yaw.sin(),
            self._tips,
        )
        feet = x + ahead * cos - aside * sin, y + ahead * sin + aside * cos
        z = self._terrain.height(*feet, "near").amax(0) + env.robot.default_height
        quat = turn_about_z(self._quat, yaw)
        env.robot.write_base(mask, pos=torch.stack([x, y, z], 1), quat=quat)


class terrain_levels:
    """Move each env up or down a level by how its episode went. Returns the mean level.

    It goes up if it lasted and made `promote` of the commanded way, and down if it failed or made
    under `demote`. From the top it goes to any level. At first, envs are spread over a `start`
    share of the levels.
    """

    def __init__(
        self,
        env: TaskEnv,
        *,
        command: str = "velocity",
        promote: float = 0.75,
        demote: float = 0.4,
        start: float = 0.5,
    ) -> None:
        if not 0 <= start <= 1:
            raise InputError(f"start: must be between 0 and 1, not {start}")
        if demote > promote:
            raise InputError(f"demote: cannot be above promote, which is {promote}")
        with at("command"):
            self._command: Command = env.command(command)
        self._terrain, self._promote, self._demote = _terrain(env), promote, demote
        self._made, self._asked = env.buffer("made"), env.buffer("asked")
        put(self._terrain.level, env.all_rows, self._any_level(env, start))

    def _any_level(self, env: TaskEnv, share: float) -> Tensor:
        levels = self._terrain.levels
        return env.random.uniform(0, share * levels).long().clamp_(0, levels - 1)

    def __call__(self, env: TaskEnv, ended: Tensor) -> Tensor:
        asked, level = self._command.value[:, :2], self._terrain.level
        self._made += (asked * env.robot.base_lin_vel_b[:, :2]).sum(1).nan_to_num_(0, 0, 0)
        self._asked += (asked * asked).sum(1)
        if maybe_any(ended):
            lasted = env.episode_length_buf >= env.max_episode_length
            up = lasted & (self._made > self._promote * self._asked)
            down = ~lasted | (self._made < self._demote * self._asked)
            moved = (level + up.long() - down.long()).clamp_(min=0)
            put(level, ended, moved.where(moved < self._terrain.levels, self._any_level(env, 1)))
        return level.float().mean()
