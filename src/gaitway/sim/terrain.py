"""Generated ground: stairs, slopes and bumps, in tiles that get harder level by level."""

import math
from typing import TYPE_CHECKING, Any, Literal

import mujoco
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gaitway.errors import InputError
from gaitway.sim.ground import copy_contact
from gaitway.sim.legged import Legged
from gaitway.sim.objects import SceneObject
from gaitway.sim.robot import Robot

if TYPE_CHECKING:
    from gaitway.sim.scene import Scene

Kind = Literal["stairs", "slope", "bumps"]
Reading = Literal["at", "near", "around"]

TILE = 4.0
"""The side of a tile, in metres."""
_CELL = 0.025  # of the map of heights. Every edge of a step lies between two cells
_CELLS = round(TILE / _CELL)
_TOP = 0.5  # half the side of the platform on a flight of stairs or a hill
_NEAR, _AROUND = 4, 10  # in cells
_MOST_TILES = 400
_PAIR_SETTINGS = ("condim", "friction", "solref", "solreffriction", "solimp", "margin", "gap")


class Terrain(SceneObject):
    """Square tiles on the floor: one of each of `kinds` along y, for each of `levels` along x.

    On the last level, stairs have `steps` steps of `step_height` and `tread` up each side, hills
    rise by `slope` metres a metre, and bumps are up to `bump_height` high. Level k has k / `levels`
    of these. Steps are boxes with upright faces, and all ground has the floor's contact settings.
    """

    def __init__(
        self,
        robot: Robot,
        name: str,
        *,
        kinds: tuple[Kind, ...] = ("slope", "stairs", "stairs", "bumps"),
        levels: int = 6,
        steps: int = 5,
        step_height: float = 0.12,
        tread: float = 0.3,
        slope: float = 0.35,
        bump_height: float = 0.08,
        seed: int = 0,
    ) -> None:
        if not isinstance(robot, Legged):
            raise InputError("a terrain needs a robot that is a Quadruped or a Biped")
        if robot.terrain is not None:
            raise InputError("a task can have only one terrain")
        if not 0 < levels * len(kinds) <= _MOST_TILES or levels < 1:
            raise InputError(f"levels: must make from 1 to {_MOST_TILES} tiles with the kinds")
        sizes = {"step_height": step_height, "slope": slope, "bump_height": bump_height}
        for setting, size in (sizes | {"tread": tread, "steps": steps}).items():
            if not 0 < size < math.inf:
                raise InputError(f"{setting}: must be above 0 and finite, not {size}")
        tread = max(1, round(min(tread, TILE) / _CELL)) * _CELL
        if _TOP + (steps - 1) * tread >= TILE / 2:
            raise InputError(f"steps: {steps} with a tread of {tread:g} m do not fit on a tile")
        if seed < 0:
            raise InputError("seed: cannot be negative")
        super().__init__(robot, name, (0.0, 0.0, 0.0), free=False)
        robot.terrain, self._floor = self, robot.spec.geom(robot.floor)
        self._pairs = [
            (pair.geomname2 if pair.geomname1 == robot.floor else pair.geomname1, pair)
            for pair in robot.spec.pairs
            if robot.floor in (pair.geomname1, pair.geomname2)
        ]
        self.levels, self.columns = levels, len(kinds)
        self.foot_of_stairs = _TOP + (steps - 1) * tread
        """From a tile's centre to its lowest step."""
        # A ring of flat cells stands for all the floor beyond the tiles.
        self._edge = _AROUND + 1
        heights, rng = np.zeros((levels, _CELLS, len(kinds), _CELLS)), np.random.default_rng(seed)
        for level in range(levels):
            share = (level + 1) / levels
            for column, kind in enumerate(kinds):
                centre = (level + 0.5) * TILE, (column + 0.5) * TILE
                if kind == "stairs":
                    tile = self._add_stairs(centre, steps, share * step_height, tread)
                elif kind == "slope":
                    rise = TILE / 2 - np.maximum(_from_centre(np.linspace(0, TILE, 9)), _TOP)
                    tile = self._add_field(centre, share * slope * rise)
                else:
                    bumps = np.pad(rng.uniform(0, share * bump_height, (15, 15)), 1)
                    tile = self._add_field(centre, bumps)
                heights[level, :, column] = tile
        self._heights = np.pad(heights.reshape(levels * _CELLS, -1), self._edge)

    def _add(self, **settings: Any) -> None:
        geom = self.body.add_geom(name=f"{self.name}_{len(self.body.geoms)}")
        copy_contact(self._floor, geom)
        geom.contype |= 1
        for setting, value in settings.items():
            setattr(geom, setting, value)
        self._robot.watched.add(geom.name)
        for other, pair in self._pairs:
            twin = self._robot.spec.add_pair(geomname1=other, geomname2=geom.name)
            for setting in _PAIR_SETTINGS:
                setattr(twin, setting, getattr(pair, setting))

    def _add_stairs(
        self, centre: tuple[float, float], steps: int, height: float, tread: float
    ) -> np.ndarray:
        tile, distance = np.zeros((_CELLS, _CELLS)), _from_centre((np.arange(_CELLS) + 0.5) * _CELL)
        for step in range(steps):
            half, top = _TOP + (steps - 1 - step) * tread, (step + 1) * height
            # Each is thick, or a foot that sinks in would be pushed out below.
            size, pos = [half, half, _TOP], [*centre, top - _TOP]
            self._add(type=mujoco.mjtGeom.mjGEOM_BOX, size=size, pos=pos)
            tile[distance < half] = top
        return tile

    def _add_field(self, centre: tuple[float, float], nodes: np.ndarray) -> np.ndarray:
        """Ground through the heights `nodes`, indexed by x and then y, whose lowest is 0."""
        field = self._robot.spec.add_hfield(
            name=f"{self.name}_{len(self.body.geoms)}",
            size=[TILE / 2, TILE / 2, nodes.max(), _TOP],
            nrow=len(nodes),
            ncol=len(nodes),
            userdata=nodes.T.ravel(),
        )
        self._add(type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname=field.name, pos=[*centre, 0])
        # MuJoCo cuts each square into two triangles, along its rising diagonal.
        part, index = np.modf((np.arange(_CELLS) + 0.5) * (len(nodes) - 1) / _CELLS)
        u, v, i, j = part[:, None], part, index.astype(int)[:, None], index.astype(int)
        low, high = np.minimum(u, v), np.maximum(u, v)
        between = np.where(u > v, nodes[i + 1, j], nodes[i, j + 1])
        return (1 - high) * nodes[i, j] + (high - low) * between + low * nodes[i + 1, j + 1]

    def bind(self, scene: "Scene") -> None:
        super().bind(scene)
        owner = scene.owner
        at = owner.tensor(self._heights)
        self._maps = {
            "at": at,
            "near": _pooled(functional.max_pool2d, at, _NEAR),
            "around": _pooled(functional.avg_pool2d, at, _AROUND),
        }
        self.level = owner.buffer(f"{self.name}.level", dtype=torch.int64, lasting=True)
        """Where each env's next episode starts, from 0. A curriculum may change it."""

    def height(self, x: Tensor, y: Tensor, reading: Reading = "at") -> Tensor:
        """The ground's height at world coordinates of any one shape, to the nearest 2.5 cm cell.

        "near" gives the highest within 10 cm, and "around" the mean within 25 cm.
        """
        heights = self._maps[reading]
        rows, columns = (
            (along / _CELL).add_(self._edge).nan_to_num_(0).clamp_(0, cells - 1).int()
            for along, cells in zip((x, y), heights.shape, strict=True)
        )
        places = columns.add_(rows, alpha=heights.shape[1])
        return heights.flatten().index_select(0, places.flatten()).view(places.shape)


def _from_centre(places: np.ndarray) -> np.ndarray:
    """For a square grid on a tile: the half-side of the square through each point."""
    away = np.abs(places - TILE / 2)
    return np.maximum(away[:, None], away)


def _pooled(pool: Any, heights: Tensor, reach: int) -> Tensor:
    along_x = pool(heights[None], (2 * reach + 1, 1), 1, (reach, 0))
    return pool(along_x, (1, 2 * reach + 1), 1, (0, reach))[0]
