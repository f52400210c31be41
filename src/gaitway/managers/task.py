"""The declaration of a task. It is plain data: nothing is loaded until an env is made."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from gaitway.config import Agent, Term
from gaitway.env import Env, Summary
from gaitway.sim import Physics

Range = tuple[float, float]


def survives(env: Env, controller: Any, summary: Summary, *, share: float = 0.95) -> dict[str, Any]:
    """Solved when at least `share` of the episodes last to the time limit."""
    survived = summary.endings["time_out"] / summary.episodes
    return {"passed": survived >= share, "survived": survived}


def metric_reaches(
    env: Env,
    controller: Any,
    summary: Summary,
    *,
    metric: str = "success",
    least: float = 0.95,
    episodes: int = 256,
) -> dict[str, Any]:
    """Solved when the mean of a metric over so many fresh `episodes` is at least `least`."""
    return {"passed": summary.metrics[metric] >= least}


def return_reaches(
    env: Env, controller: Any, summary: Summary, *, least: float | None = None, episodes: int = 64
) -> dict[str, Any]:
    """Solved when the mean return is at least `least`. With null there is no verdict."""
    passed = None if least is None else summary.mean_return >= least
    return {"passed": passed, "survived": summary.endings["time_out"] / summary.episodes}


_SURVIVES, _AGENT = Term(survives), Agent()


class Reward(Term):
    """A term that adds `weight * value * control_dt` to the reward."""

    def __init__(self, weight: float, func: Callable[..., Any], /, **values: Any) -> None:
        super().__init__(func, weight=weight, **values)

    @staticmethod
    def options(*, weight: float) -> None: ...  # type: ignore[override]


class Observation(Term):
    """A term of an observation group. Its options act in the order of their signature."""

    @staticmethod
    def options(
        *,
        noise: float | Range | None = None,
        noise_std: float | None = None,
        bias: float | Range | None = None,
        delay: int = 0,
        clip: float | Range | None = None,
        scale: float = 1.0,
        history: int = 1,
        mirror: tuple[float, ...] | None = None,
    ) -> None:
        """`noise` is uniform and `noise_std` normal, both drawn at every step; `bias` is uniform
        and drawn once an episode. One number x stands for the range (-x, x). `delay` is in control
        steps. `history` stacks that many frames, oldest first. `mirror` gives the sign of each
        entry in the task's mirror image, for a term that does not declare it.
        """


class Metric(Term):
    """A measurement. An episode's figure is its mean over the steps, its last value, or its sum."""

    @staticmethod
    def options(*, over: Literal["mean", "last", "sum"] = "mean") -> None: ...


class Interval(Term):
    """An event that each env has again and again, after a time drawn from `seconds`."""

    def __init__(self, seconds: Range, func: Callable[..., Any], /, **values: Any) -> None:
        super().__init__(func, seconds=seconds, **values)

    @staticmethod
    def options(*, seconds: Range) -> None: ...  # type: ignore[override]


class Randomization:
    """Marks an event that draws physical parameters, which last until they are drawn again."""


if TYPE_CHECKING:  # a bare function is accepted too, and becomes a term when the task is checked
    AnyTerm = Any
    AnyObservation = Any
    AnyMetric = Any
else:
    AnyTerm, AnyObservation, AnyMetric = Term, Observation, Metric


@dataclass(frozen=True)
class Events:
    """Terms that are called with the env and a mask of rows to change."""

    startup: dict[str, AnyTerm] = field(default_factory=dict)
    reset: dict[str, AnyTerm] = field(default_factory=dict)
    interval: dict[str, Interval] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Task:
    """A task on MuJoCo physics. A term with nothing to set may be listed as a bare function.

    `solved` is called as `solved(env, controller, summary)` after an evaluation, and returns
    measurements with a verdict under "passed".
    """

    physics_dt: float = 0.005
    control_dt: float = 0.02
    episode_seconds: float = 10.0
    is_finite_horizon: bool = False
    robot: Term
    physics: Physics = field(default_factory=Physics)
    objects: dict[str, AnyTerm] = field(default_factory=dict)
    sensors: dict[str, AnyTerm] = field(default_factory=dict)
    actions: dict[str, AnyTerm]
    commands: dict[str, AnyTerm] = field(default_factory=dict)
    observations: dict[str, dict[str, AnyObservation]]
    rewards: dict[str, Reward] = field(default_factory=dict)
    terminations: dict[str, AnyTerm] = field(default_factory=dict)
    events: Events = field(default_factory=Events)
    curricula: dict[str, AnyTerm] = field(default_factory=dict)
    metrics: dict[str, AnyMetric] = field(default_factory=dict)
    solved: Term = field(default_factory=lambda: _SURVIVES)
    agent: Agent = field(default_factory=Agent)


class DirectTask(Term):
    """A `DirectEnv` subclass as a task. The keywords of its constructor are the settings."""

    @staticmethod
    def options(*, solved: Term = _SURVIVES, agent: Agent = _AGENT) -> None: ...
