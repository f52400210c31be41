"""A robot, objects and sensors, in many worlds at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from gaitway.config import Patterns, at, hashable, match
from gaitway.rows import Columns, as_columns, put
from gaitway.sim.backend import Owner
from gaitway.sim.engines import open_backend
from gaitway.sim.mjcf import compile_spec, names_of
from gaitway.sim.objects import SceneObject
from gaitway.sim.physics import Physics
from gaitway.sim.robot import Robot

POSITIONS, VELOCITIES, ACCELERATIONS = 1, 2, 3  # of mjtStage
_NEEDED = mujoco.mjtDisableBit.mjDSBL_SENSOR.value | mujoco.mjtDisableBit.mjDSBL_ACTUATION.value
_PLURALS = {"body": "bodies", "geom": "geoms", "site": "sites", "sensor": "sensors"}


class Sensor(ABC):
    """Built from the robot, whose `spec` it may add to."""

    @abstractmethod
    def bind(self, scene: "Scene", name: str) -> None:
        """Find its place in the compiled scene, and make its buffers."""

    def prepare(self) -> None:  # noqa: B027 (few sensors need it)
        """Take in the state that a step is about to start from."""

    @abstractmethod
    def update(self) -> None:
        """Take in the step that has just run."""


class Scene:
    """Steps the physics, and reads it back as float32.

    Joint, body, site and sensor readings all describe the present state. Those that need a pass
    of the engine get it on their first read after a step or a write, so unread ones cost nothing.
    """

    def __init__(
        self,
        robot: Robot,
        objects: dict[str, SceneObject],
        sensors: dict[str, Sensor],
        physics: Physics,
        physics_dt: float,
        substeps: int,
        owner: Owner,
    ) -> None:
        self.robot, self.objects, self.sensors, self.owner = robot, objects, sensors, owner
        self.controllers: list[Callable[[], None]] = []
        """Called before every substep, to change the targets. They make a step much slower."""
        self.physics_dt, self.substeps, self._max_speed = physics_dt, substeps, physics.max_speed
        robot.complete()
        robot.spec.option.timestep = physics_dt
        robot.spec.option.disableflags &= ~_NEEDED
        robot.spec.option.disableactuator = 0
        physics.apply(robot.spec.option)
        for body in robot.spec.bodies:  # or MuJoCo takes a short cut that fixes the centre of mass
            body.simple = False
        with at("robot.file"):
            self.model = compile_spec(robot.spec, robot.file)
        self.model.vis.global_.bvactive = 0  # only viewers use it, and it slows every step
        self.backend = open_backend(self.model, robot.default_qpos, substeps, physics, owner)
        self._cache: dict[Hashable, Tensor] = {}
        self._written: list[Tensor] = []
        self._ids: dict[Any, list[int]] = {}
        self._indices: dict[Hashable, Any] = {}
        self.diverged = torch.zeros(owner.num_envs, dtype=torch.bool, device=owner.device)
        """The worlds that went unstable in the last step."""
        robot.bind(self)
        for thing in objects.values():
            thing.bind(self)
        for name, sensor in sensors.items():
            sensor.bind(self, name)

    def step(self) -> None:
        controls = self.robot.actuation.controls
        for sensor in self.sensors.values():
            sensor.prepare()
        if self.controllers:
            unstable = torch.zeros_like(self.diverged)
            for substep in range(self.substeps):
                for controller in self.controllers:
                    controller()
                unstable |= self.backend.step(controls(1), substep)
                self._cache.clear()
        else:
            unstable = self.backend.step(controls(self.substeps))
            self._cache.clear()
        qvel = self.read("qvel")
        # NaN fails the comparison too.
        self.diverged = ~(qvel.abs().amax(1) <= self._max_speed) | unstable
        for sensor in self.sensors.values():
            sensor.update()

    def reset(self, mask: Tensor) -> None:
        self.backend.reset(mask)
        self._note_write(mask)
        self.robot.actuation.reset(mask)

    def cached(self, name: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        """A quantity that is computed once for each state."""
        if (value := self._cache.get(name)) is None:
            value = self._cache[name] = compute()
        return value

    def forget(self) -> None:
        """Drop what was computed from the state."""
        self._cache.clear()

    def caches(self) -> list[Any]:
        """The parts that change by being read."""
        return [self.backend, self._cache, self._ids, self._indices]

    def read(self, field: str) -> Tensor:
        """`qpos`, `qvel` or another vector of MuJoCo's state."""
        if field not in self._cache:
            # Laid out like the env's buffers, with rows as the fastest axis.
            state = self.backend.state(field)
            empty = torch.empty_strided(state.shape, (1, state.shape[0]), device=state.device)
            self._cache[field] = empty.copy_(state)
        return self._cache[field]

    def write(self, field: str, columns: Columns, mask: Tensor, value: Tensor | float) -> None:
        """Set columns of a field of MuJoCo's state, in the rows of `mask`."""
        put(self.backend.state(field), mask, value, columns)
        self.backend.touch(mask)
        self._note_write(mask)

    def watch_writes(self, name: str) -> Tensor:
        """A new mask, in which each reset and each write sets its rows. The caller clears it."""
        self._written.append(self.owner.buffer(name, dtype=torch.bool, lasting=True))
        return self._written[-1]

    def _note_write(self, mask: Tensor) -> None:
        self._cache.clear()
        for written in self._written:
            written |= mask

    def write_parameters(self, mask: Tensor, ids: list[int], **fields: Tensor | float) -> None:
        """Set fields of the model, such as `body_mass`, in some rows. Derived constants follow.

        Each value broadcasts to (num_envs, len(ids), ...).
        """
        if (key := ("columns", *ids)) not in self._indices:
            self._indices[key] = as_columns(ids, self.owner.device)
        for field, value in fields.items():
            put(self.backend.parameter(field), mask, value, self._indices[key])
        self.derive(mask)

    def derive(self, mask: Tensor) -> None:
        self.backend.derive(mask)
        self._cache.clear()

    def find(self, kind: str, patterns: Patterns) -> list[int]:
        """MuJoCo's ids of the bodies, geoms, sites or sensors that `patterns` match."""
        patterns = hashable(patterns)
        if (kind, patterns) not in self._ids:
            names = names_of(self.model, kind)
            first = 1 if kind == "body" else 0  # the world is no body of the robot
            found = match(patterns, names[first:], _PLURALS[kind])
            self._ids[kind, patterns] = [first + index for index in found]
        return self._ids[kind, patterns]

    def index(self, ids: list[int]) -> Tensor:
        """`ids` on the device. Indexing by the list itself would copy it there every time."""
        if (key := tuple(ids)) not in self._indices:
            self._indices[key] = torch.tensor(ids, dtype=torch.int64, device=self.owner.device)
        return self._indices[key]

    def output(self, field: str, stage: int) -> Tensor:
        """A field of `MjData`, computed up to the `mjtStage` for the present state."""
        return self.cached(f"{field} {stage}", lambda: self.backend.output(field, stage).float())

    def inertia(self, dofs: list[int]) -> Tensor:
        """The mass matrix among some degrees of freedom. Shape (num_envs, dofs, dofs)."""
        model, key = self.model, ("inertia", *dofs)
        if key not in self._ids:  # MuJoCo keeps the lower triangle's entries that can be non-zero
            rows = np.repeat(np.arange(model.nv), model.M_rownnz)
            places = np.full((model.nv, model.nv), len(rows))
            places[rows, model.M_colind] = places[model.M_colind, rows] = np.arange(len(rows))
            self._ids[key] = places[np.ix_(dofs, dofs)].ravel().tolist()
        entries = torch.nn.functional.pad(self.output("M", VELOCITIES), (0, 1))
        return entries[:, self.index(self._ids[key])].view(-1, len(dofs), len(dofs))

    def bias(self, dofs: list[int]) -> Tensor:
        """The efforts that cancel Coriolis forces and uncompensated gravity: (num_envs, dofs)."""
        whole = self.output("qfrc_bias", VELOCITIES) - self.output("qfrc_gravcomp", VELOCITIES)
        return whole[:, self.index(dofs)]

    def body_pos(self, bodies: Patterns) -> Tensor:
        """In the world's frame. Shape (num_envs, bodies, 3)."""
        return self.output("xpos", POSITIONS)[:, self.index(self.find("body", bodies))]

    def body_quat(self, bodies: Patterns) -> Tensor:
        """Shape (num_envs, bodies, 4)."""
        return self.output("xquat", POSITIONS)[:, self.index(self.find("body", bodies))]

    def site_pos(self, sites: Patterns) -> Tensor:
        """In the world's frame. Shape (num_envs, sites, 3)."""
        return self.output("site_xpos", POSITIONS)[:, self.index(self.find("site", sites))]

    def sensor_data(self, sensors: Patterns) -> Tensor:
        """The readings of the file's own sensors, side by side. Shape (num_envs, total width)."""
        ids = self.find("sensor", sensors)
        data = self.output("sensordata", int(self.model.sensor_needstage[ids].max()))
        return torch.cat([data[:, sensor_columns(self.model, [sensor])] for sensor in ids], 1)

    def review(self) -> bool:
        """Call between steps, outside any CUDA graph. True if graphs must be captured again."""
        return self.backend.review()

    def close(self) -> None:
        self.backend.close()


def sensor_columns(model: mujoco.MjModel, ids: list[int]) -> slice:
    """Where a run of consecutive sensors is in `sensordata`."""
    first, last = model.sensor(ids[0]), model.sensor(ids[-1])
    return slice(int(first.adr[0]), int(last.adr[0] + last.dim[0]))
