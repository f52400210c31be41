"""Contact forces and air times, from every substep."""

import mujoco
import torch
from torch import Tensor

from gaitway.config import Patterns, at, match
from gaitway.errors import InputError
from gaitway.rows import as_array
from gaitway.sim.anatomy import collides
from gaitway.sim.mjcf import names_of
from gaitway.sim.robot import Robot
from gaitway.sim.scene import Scene, Sensor, sensor_columns

_FORCE, _NET = 0b10, 3  # the `data` and `reduce` of MuJoCo's contact sensor


class ContactSensor(Sensor):
    """The net contact force on each of some `geoms` or `bodies`, and how long it has been off.

    With neither given, it watches the robot's feet. `against` limits it to contacts with one geom.
    A part touches while its force exceeds `threshold` newtons. Everything is zero after a reset.
    """

    def __init__(
        self,
        robot: Robot,
        *,
        geoms: Patterns | None = None,
        bodies: Patterns | None = None,
        against: str | None = None,
        threshold: float = 1.0,
    ) -> None:
        if geoms is not None and bodies is not None:
            raise InputError("give geoms or bodies, not both")
        spec, model, self._threshold = robot.spec, robot.model, threshold
        # A biped's foot is a body with all that is fixed to it, whichever geoms it is left with.
        is_whole = not (geoms or bodies) and bool(bodies := getattr(robot, "foot_bodies", None))
        patterns = bodies or geoms or getattr(robot, "feet", None)
        if patterns is None:
            raise InputError("give the geoms or the bodies to watch")
        setting = "bodies" if bodies else "geoms"
        names = names_of(model, "body")[1:] if bodies else names_of(model, "geom")
        with at(setting):
            self.names = [names[index] for index in match(patterns, names, setting)]
            owners = model.geom_bodyid if bodies else range(model.ngeom)
            parts = {(model.body if bodies else model.geom)(name).id for name in self.names}
            solid = [
                geom
                for geom in range(model.ngeom)
                if owners[geom] in parts and collides(model, geom)
            ]
            if not solid and not is_whole:
                raise InputError(f"{', '.join(self.names)} cannot collide with anything")
        robot.watched.update(model.geom(geom).name for geom in solid if not is_whole)
        other = {}
        if against is not None:
            with at("against"):
                names = names_of(model, "geom")
                found = [names[index] for index in match(against, names, "geoms")]
                if len(found) > 1:
                    raise InputError(f"must be one geom, and matches {', '.join(found)}")
            robot.watched.update(found)
            other = {"objtype": mujoco.mjtObj.mjOBJ_GEOM, "objname": found[0]}
        first, kind = len(spec.sensors), "XBODY" if is_whole else "BODY" if bodies else "GEOM"
        for name in self.names:  # MuJoCo gives the force of the first party on the second
            spec.add_sensor(
                type=mujoco.mjtSensor.mjSENS_CONTACT,
                reftype=getattr(mujoco.mjtObj, f"mjOBJ_{kind}"),
                refname=name,
                intprm=[_FORCE, _NET, 1],
                **other,
            )
        self._sensors = list(range(first, len(spec.sensors)))

    def bind(self, scene: Scene, name: str) -> None:
        self._dt, count = scene.physics_dt, len(self.names)
        trace = scene.backend.trace("sensordata")[:, :, sensor_columns(scene.model, self._sensors)]
        self._trace = trace.unflatten(2, (count, 3))
        self.force_history = scene.owner.buffer(f"{name}.force", scene.substeps, count, 3)
        """World-frame force in each substep of the step. Shape (num_envs, substeps, parts, 3)."""
        # Whole substeps are counted, since a clock in float32 would round short spans away.
        self._air, self._ground, self._last_air = (
            scene.owner.buffer(f"{name}.{timer}", count, dtype=torch.int32)
            for timer in ("air", "ground", "last_air")
        )
        self.touched, self.touchdown = (
            scene.owner.buffer(f"{name}.{flag}", count, dtype=torch.bool)
            for flag in ("touched", "touchdown")
        )
        """Whether each part touched, and whether it landed, in any substep of the last step."""

    def update(self) -> None:
        force = self.force_history.copy_(self._trace).permute(1, 3, 2, 0)
        self.count((force * force).sum(1).permute(2, 0, 1) > self._threshold**2)

    def count(self, touching: Tensor) -> None:
        """Advance the timers over the substeps of `touching`: (num_envs, substeps, parts)."""
        timers = (
            self.touched.zero_(),
            self.touchdown.zero_(),
            self._air,
            self._ground,
            self._last_air,
        )
        touched, touchdown, air, ground, last_air = map(as_array, timers)
        for down in as_array(touching.transpose(0, 1)):
            landed = down & (air > 0)
            touched |= down
            touchdown |= landed
            last_air += (air - last_air) * landed
            for timer, runs in (air, ~down), (ground, down):
                timer += 1
                timer *= runs

    @property
    def force(self) -> Tensor:
        """In the last substep, in N. Shape (num_envs, parts, 3)."""
        return self.force_history[:, -1]

    @property
    def in_contact(self) -> Tensor:
        """In the last substep. Shape (num_envs, parts), as are the times below."""
        return self._ground.bool()

    @property
    def air_time(self) -> Tensor:
        """Seconds since lift-off; zero on the ground."""
        return self._air * self._dt

    @property
    def contact_time(self) -> Tensor:
        """Seconds since touchdown; zero in the air."""
        return self._ground * self._dt

    @property
    def last_air_time(self) -> Tensor:
        """Seconds that the last finished swing took."""
        return self._last_air * self._dt
