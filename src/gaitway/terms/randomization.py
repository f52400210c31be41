"""Events that draw physical parameters. Each starts from the model's value, so none compounds."""

import math

from torch import Tensor

from gaitway.config import Patterns, at
from gaitway.errors import InputError
from gaitway.managers import TaskEnv
from gaitway.managers.task import Randomization, Range
from gaitway.rows import put
from gaitway.sim.robot import ACTUATED
from gaitway.terms.ranges import bounds

_NONE = (0.0, 0.0)
_SAME = (1.0, 1.0)
_MOST_LATENCY = 1000


class randomize_mass(Randomization):
    """Give each of `bodies` the mass `mass * together * scale + add`. Its inertia follows.

    `together` is drawn once for all of them, and the others for each.
    """

    def __init__(
        self,
        env: TaskEnv,
        *,
        bodies: Patterns = ".*",
        scale: Range = _SAME,
        add: Range = _NONE,
        together: Range = _SAME,
    ) -> None:
        model = env.scene.model
        with at("bodies"):
            self._ids = [body for body in env.scene.find("body", bodies) if model.body_mass[body]]
        bounds(env, scale=scale, add=add, together=together)
        self._scale, self._add, self._together = scale, add, together
        self._mass = env.tensor(model.body_mass[self._ids])
        self._inertia = env.tensor(model.body_inertia[self._ids])
        if (
            not self._ids
            or min(scale[0], together[0]) < 0
            or (self._mass * together[0] * scale[0] + add[0]).min() <= 0
        ):
            raise InputError("a body would be left with no mass")

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        scale, add = (env.random.uniform(*r, len(self._ids)) for r in (self._scale, self._add))
        mass = self._mass * env.random.uniform(*self._together, 1) * scale + add
        inertia = self._inertia * (mass / self._mass)[:, :, None]
        env.scene.write_parameters(mask, self._ids, body_mass=mass, body_inertia=inertia)


class randomize_com(Randomization):
    """Move the centre of mass of each of `bodies`, or of the heaviest, in metres in its frame."""

    def __init__(
        self,
        env: TaskEnv,
        *,
        bodies: Patterns | None = None,
        x: Range = _NONE,
        y: Range = _NONE,
        z: Range = _NONE,
    ) -> None:
        with at("bodies"):
            heaviest = [int(env.robot.file_model.body_mass.argmax())]
            self._ids = heaviest if bodies is None else env.scene.find("body", bodies)
        self._bounds = bounds(env, x=x, y=y, z=z)
        self._centre = env.tensor(env.scene.model.body_ipos[self._ids])

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        centre = self._centre + env.random.uniform(*self._bounds, len(self._ids), 3)
        env.scene.write_parameters(mask, self._ids, body_ipos=centre)


class randomize_friction(Randomization):
    """Give all of `geoms`, or the robot's feet, one sliding friction drawn from `friction`.

    They get priority, or MuJoCo would use the other geom's friction wherever that is higher.
    """

    def __init__(self, env: TaskEnv, *, geoms: Patterns | None = None, friction: Range) -> None:
        model = env.scene.model
        with at("geoms"):
            self._ids = env.scene.find("geom", geoms or getattr(env.robot, "foot_geoms", ()))
        if bounds(env, friction=friction)[0] < 0:
            raise InputError("friction: cannot be negative")
        paired = zip(model.pair_geom1, model.pair_geom2, strict=True)
        self._pairs = [pair for pair, geoms in enumerate(paired) if set(geoms) & set(self._ids)]
        self._pair_friction = env.tensor(model.pair_friction[self._pairs])
        self._range, self._friction = friction, env.tensor(model.geom_friction[self._ids])
        others = [model.geom_priority[geom] for geom in range(model.ngeom) if geom not in self._ids]
        if others and model.geom_priority[self._ids].min() <= max(others):
            env.scene.write_parameters(env.all_rows, self._ids, geom_priority=int(max(others)) + 1)

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        friction = self._friction.repeat(env.num_envs, 1, 1)
        friction[:, :, 0] = drawn = env.random.uniform(*self._range, 1)
        env.scene.write_parameters(mask, self._ids, geom_friction=friction)
        if self._pairs:  # a <pair> has a friction of its own, along each of two tangents
            friction = self._pair_friction.repeat(env.num_envs, 1, 1)
            friction[:, :, :2] = drawn[:, :, None]
            env.scene.write_parameters(mask, self._pairs, pair_friction=friction)


class randomize_gains(Randomization):
    """Multiply each drive's stiffness and damping by draws from the ranges of the same names."""

    def __init__(
        self,
        env: TaskEnv,
        *,
        joints: Patterns = ACTUATED,
        stiffness: Range = _SAME,
        damping: Range = _SAME,
    ) -> None:
        with at("joints"):
            self._joints = tuple(env.robot.find_actuated(joints))
        if bounds(env, stiffness=stiffness, damping=damping)[0].min() < 0:
            raise InputError("a gain cannot be scaled by a negative number")
        drives = [env.robot.drives[joint] for joint in self._joints]
        self._gains = {
            gain: (env.tensor([getattr(drive, gain) for drive in drives]), scale)
            for gain, scale in (("stiffness", stiffness), ("damping", damping))
        }

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        gains = {
            gain: default * env.random.uniform(*scale, len(default))
            for gain, (default, scale) in self._gains.items()
        }
        env.robot.write_gains(mask, self._joints, **gains)


class randomize_motor_strength(Randomization):
    """Multiply each drive's effort, and its limit, by a draw from `scale`."""

    def __init__(self, env: TaskEnv, *, joints: Patterns = ACTUATED, scale: Range) -> None:
        with at("joints"):
            self._joints = tuple(env.robot.find_actuated(joints))
        if bounds(env, scale=scale)[0] <= 0:
            raise InputError("scale: must be above 0")
        self._scale, self._columns = scale, env.robot.columns("drive", self._joints)
        env.robot.actuation.vary_strength()

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        strength = env.random.uniform(*self._scale, len(self._joints))
        env.robot.actuation.write_strength(mask, self._columns, strength)


class randomize_encoder_bias(Randomization):
    """Make each joint's encoder read too much by a draw from `bias`, in rad or m.

    `joint_pos` shows it, and the drive, which reads the same encoder, misses its target by it.
    """

    def __init__(self, env: TaskEnv, *, joints: Patterns = ACTUATED, bias: Range) -> None:
        with at("joints"):
            self._joints = tuple(env.robot.find_joints(joints))
        bounds(env, bias=bias)
        self._bias = bias
        env.robot.actuation.vary_encoders()

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        bias = env.random.uniform(*self._bias, len(self._joints))
        env.robot.actuation.write_encoder_bias(mask, self._joints, bias)


class randomize_latency(Randomization):
    """Delay all targets by a time drawn from `latency`, in seconds, beyond `robot.delay`.

    Each whole number of physics steps in the range is as likely.
    """

    def __init__(self, env: TaskEnv, *, latency: Range) -> None:
        bounds(env, latency=latency)
        low, high = (seconds / env.scene.physics_dt for seconds in latency)
        if low < 0 or high > _MOST_LATENCY:
            raise InputError(f"latency: must be from 0 to {_MOST_LATENCY} physics steps")
        self._least, self._most = math.ceil(low - 1e-6), math.floor(high + 1e-6)
        if self._least > self._most:
            raise InputError(
                f"latency: no whole number of physics steps of {env.scene.physics_dt:g} s "
                f"is in {list(latency)}"
            )
        env.robot.actuation.vary_latency(self._most)

    def __call__(self, env: TaskEnv, mask: Tensor) -> None:
        steps = env.random.uniform(self._least, self._most + 1).long().clamp_(max=self._most)
        put(env.robot.actuation.latency, mask, steps)
