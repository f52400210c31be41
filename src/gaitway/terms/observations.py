"""What the policy and the critic see. Each term gives shape (num_envs, k)."""

import mujoco
from torch import Tensor

from gaitway.config import Patterns, at
from gaitway.env import Mirror
from gaitway.managers import Command, Remembered, TaskEnv, sensed
from gaitway.managers.mirrors import joint_mirror
from gaitway.managers.observations import Meaning
from gaitway.sim import ContactSensor
from gaitway.sim.legged import height_of
from gaitway.terms.commands import GaitClock


@sensed("m/s", "base", mirror=(1, -1, 1))
def base_lin_vel(env: TaskEnv) -> Tensor:
    """The base's linear velocity."""
    return env.robot.base_lin_vel_b


@sensed("rad/s", "base", mirror=(-1, 1, -1))
def base_ang_vel(env: TaskEnv) -> Tensor:
    """The base's angular velocity, as a gyroscope gives it."""
    return env.robot.base_ang_vel_b


@sensed("unit vector", "base", mirror=(1, -1, 1))
def projected_gravity(env: TaskEnv) -> Tensor:
    """The direction of gravity: (0, 0, -1) when level."""
    return env.robot.projected_gravity


@sensed("m", "world", mirror=(1,))
def base_height(env: TaskEnv) -> Tensor:
    """The height of the base's origin, above a terrain if there is one."""
    return height_of(env.robot)[:, None]


@sensed("m", "world")
def body_pos(env: TaskEnv, *, bodies: Patterns) -> Tensor:
    """The origins of `bodies`."""
    return env.scene.body_pos(bodies)


@sensed("as the sensor", "as the sensor")
def sensor_data(env: TaskEnv, *, sensors: Patterns) -> Tensor:
    """The readings of sensors in the robot's file."""
    return env.scene.sensor_data(sensors)


class _JointReading:
    _per: str = ""
    _absolute = False

    def __init__(self, env: TaskEnv, *, joints: Patterns = ".*") -> None:
        with at("joints"):
            names = env.robot.find_joints(joints)
        self._joints = tuple(names)
        slide = mujoco.mjtJoint.mjJNT_SLIDE.value
        units = ["m" if env.scene.model.joint(name).type == slide else "rad" for name in names]
        unit = ", ".join(unit + self._per for unit in (units if len(set(units)) > 1 else units[:1]))
        self.meaning = Meaning(
            unit, "joint", joint_mirror(env.robot, names, self._absolute), names, self._zero(env)
        )

    def _zero(self, env: TaskEnv) -> list[float] | None:
        return None


class joint_pos(_JointReading):
    """Joint positions, as encoders give them."""

    _absolute = True

    def _zero(self, env: TaskEnv) -> list[float]:
        return [0.0] * len(self._joints)

    def __call__(self, env: TaskEnv) -> Tensor:
        return env.robot.actuation.encoders(self._joints)


class joint_pos_rel(_JointReading):
    """Joint positions less the default pose."""

    def _zero(self, env: TaskEnv) -> list[float]:
        return [env.robot.default_pos[joint] for joint in self._joints]

    def __call__(self, env: TaskEnv) -> Tensor:
        return env.robot.actuation.encoders(self._joints) - env.robot.default_joint_pos(
            self._joints
        )


class joint_vel(_JointReading):
    """Joint velocities."""

    _per = "/s"

    def __call__(self, env: TaskEnv) -> Tensor:
        return env.robot.joint_vel(self._joints)


class generated_commands:
    """The value of the command called `command`."""

    def __init__(self, env: TaskEnv, *, command: str) -> None:
        with at("command"):
            self._command: Command = env.command(command)
        self.meaning = Meaning(self._command.unit, self._command.frame, self._command.mirror())

    def __call__(self, env: TaskEnv) -> Tensor:
        return self._command.value


class contacts:
    """1 for each part of a contact sensor that touches, else 0."""

    def __init__(self, env: TaskEnv, *, sensor: str) -> None:
        with at("sensor"):
            self._sensor = env.sensor(sensor, ContactSensor)
        on_feet = tuple(self._sensor.names) == getattr(env.robot, "feet", None)
        twins = [foot ^ 1 for foot in range(len(self._sensor.names))]
        mirror = Mirror.of([1] * len(twins), twins) if on_feet else None
        self.meaning = Meaning("0 or 1", "", mirror)

    def __call__(self, env: TaskEnv) -> Tensor:
        return self._sensor.in_contact.float()


class last_action(Remembered):
    """The policy's last output, inside the action space. Zero at the start of an episode."""

    def __init__(self, env: TaskEnv) -> None:
        self.memory_size = env.actions.total_action_dim
        self._actions = env.actions

    @property
    def meaning(self) -> Meaning:
        return Meaning(mirror=self._actions.mirror())

    def __call__(self, env: TaskEnv) -> Tensor:
        return env.action

    def recall(self, memory: Tensor) -> Tensor:
        return memory

    def remember(self, memory: Tensor, action: Tensor) -> Tensor:
        return action


class gait_phase(Remembered):
    """The sine and cosine of a `GaitClock`. The second half of a stride mirrors the first."""

    memory_size = 1
    side = 0

    def __init__(self, env: TaskEnv, *, command: str = "gait") -> None:
        with at("command"):
            self._clock = env.command(command, GaitClock)
        self.meaning = Meaning(mirror=self._clock.mirror())

    def __call__(self, env: TaskEnv) -> Tensor:
        return self._clock.value

    def recall(self, memory: Tensor) -> Tensor:
        return self._clock.signals.T.index_select(0, memory[:, 0].long())

    def remember(self, memory: Tensor, action: Tensor) -> Tensor:
        return self._clock.following.index_select(0, memory[:, 0].long()).float()[:, None]
