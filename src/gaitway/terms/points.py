"""Terms about points, each named as an object, a command, or a site or body of the robot."""

from collections.abc import Callable

from torch import Tensor

from gaitway.config import at
from gaitway.errors import InputError
from gaitway.managers import TaskEnv
from gaitway.managers.observations import Meaning
from gaitway.sim.arm import END_EFFECTOR
from gaitway.terms.rewards import squares


def point(env: TaskEnv, setting: str, name: str) -> Callable[[], Tensor]:
    """Reads the position of `name` in the world's frame. Shape (num_envs, 3)."""
    if name in env.scene.objects:
        return lambda: env.object(name).pos
    if name in env.commands:
        if env.commands[name].value.shape[1:] != (3,):
            raise InputError(f"{setting}: the command {name} is no position")
        return lambda: env.commands[name].value
    with at(setting):
        try:
            env.robot.chain(name)
        except InputError as error:
            others = ", ".join([*env.scene.objects, *env.commands]) or "none"
            raise InputError(f"{str(error).rstrip('.')}. Objects and commands: {others}.") from None
    return lambda: env.robot.frame_pose(name)[0]


class position:
    """Where the point `of` is."""

    meaning = Meaning("m", "world")

    def __init__(self, env: TaskEnv, *, of: str = END_EFFECTOR) -> None:
        self._point = point(env, "of", of)

    def __call__(self, env: TaskEnv) -> Tensor:
        return self._point()


class displacement:
    """The vector from the point `of` to the point `to`."""

    meaning = Meaning("m", "world")

    def __init__(self, env: TaskEnv, *, of: str = END_EFFECTOR, to: str = "goal") -> None:
        self._of, self._to = point(env, "of", of), point(env, "to", to)

    def __call__(self, env: TaskEnv) -> Tensor:
        return self._to() - self._of()


class distance(displacement):
    """The metres between two points."""

    def __call__(self, env: TaskEnv) -> Tensor:
        return squares(super().__call__(env)).sqrt()


class closeness(distance):
    """`1 - tanh(distance / std)`: 1 where two points meet, and a quarter at `std` metres."""

    def __init__(
        self, env: TaskEnv, *, of: str = END_EFFECTOR, to: str = "goal", std: float = 0.1
    ) -> None:
        if not std > 0:
            raise InputError(f"std: must be above 0, not {std}")
        super().__init__(env, of=of, to=to)
        self._std = std

    def __call__(self, env: TaskEnv) -> Tensor:
        return 1 - (super().__call__(env) / self._std).tanh()


class within(distance):
    """Whether two points are at most `radius` metres apart."""

    meaning = Meaning("0 or 1")

    def __init__(
        self, env: TaskEnv, *, of: str = END_EFFECTOR, to: str = "goal", radius: float
    ) -> None:
        super().__init__(env, of=of, to=to)
        self._radius = radius

    def __call__(self, env: TaskEnv) -> Tensor:
        return super().__call__(env) <= self._radius


class push_distance:
    """The length of the way for `pusher` to get `gap` metres behind `object`, as seen from `to`.

    From anywhere but behind, the way leads over the object, `lift` metres above its centre.
    """

    def __init__(
        self,
        env: TaskEnv,
        *,
        object: str,
        to: str = "goal",
        pusher: str = END_EFFECTOR,
        gap: float = 0.04,
        lift: float = 0.05,
    ) -> None:
        names = {"object": object, "to": to, "pusher": pusher}
        self._points = [point(env, setting, name) for setting, name in names.items()]
        self._gap, self._lift = gap, lift

    def __call__(self, env: TaskEnv) -> Tensor:
        thing, goal, pusher = (read() for read in self._points)
        way = (goal - thing)[:, :2]
        behind = thing[:, :2] - way * (self._gap / squares(way).sqrt().clamp(min=1e-6))[:, None]
        across = squares(pusher[:, :2] - behind).sqrt()
        height = thing[:, 2] + self._lift * (across / self._gap - 0.5).clamp(0, 1)
        return across + (pusher[:, 2] - height).abs()
