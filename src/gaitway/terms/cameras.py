"""What a `Camera` sees. Each term gives shape (num_envs, height, width, channels)."""

from torch import Tensor

from gaitway.managers import TaskEnv, sensed
from gaitway.sim import Camera


@sensed("0 to 255", "camera", image=True)
def camera_rgb(env: TaskEnv, *, sensor: str = "camera") -> Tensor:
    """Red, green and blue, as bytes."""
    return env.sensor(sensor, Camera).rgb


@sensed("m", "camera", image=True)
def camera_depth(env: TaskEnv, *, sensor: str = "camera") -> Tensor:
    """The distance along the optical axis, in one channel."""
    return env.sensor(sensor, Camera).depth
