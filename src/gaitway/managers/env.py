"""The env that runs a task's terms."""

import builtins
import inspect
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor

from gaitway.config import Term, at, check_call, suggest, validate
from gaitway.env import Observations, Step, Symmetry
from gaitway.env.devices import one_torch_thread
from gaitway.env.timing import substeps_in
from gaitway.errors import InputError
from gaitway.managers.actions import ActionManager
from gaitway.managers.commands import Command
from gaitway.managers.observations import ObservationGroup
from gaitway.managers.scene_env import SceneEnv
from gaitway.managers.task import Randomization, Task
from gaitway.managers.timer import Timer
from gaitway.rows import maybe_any
from gaitway.sim import Robot, Scene, SceneObject
from gaitway.sim.scene import Sensor

Kind = TypeVar("Kind")


class TaskEnv(SceneEnv):
    """What terms get as `env`: its `robot`, `scene`, `commands`, `action`, `random` and `buffer`.

    A step runs actions, physics, terminations, rewards, metrics, commands, interval events,
    observations and curricula, in that order. A reset runs reset events, commands, the `reset` of
    each term that has one, and observations.
    """

    def __init__(
        self, task: Task, num_envs: int = 1, device: str | torch.device = "cpu", seed: int = 0
    ) -> None:
        self.task = task = validate(task)
        substeps = substeps_in(task.control_dt, task.physics_dt)
        self._building = ""
        super().__init__(
            num_envs,
            device,
            seed,
            control_dt=task.control_dt,
            episode_seconds=task.episode_seconds,
            action_space=None,
            is_finite_horizon=task.is_finite_horizon,
        )
        self.inferred: dict[str, Any] = {}
        """What was worked out for the settings that are null, by dotted path."""
        self._stateful: dict[str, Any] = {}
        self._terms: dict[str, Any] = {}
        with one_torch_thread():
            self._build(task, substeps)

    def _build(self, task: Task, substeps: int) -> None:
        self.robot: Robot = self._build_term("robot", task.robot, Robot)
        objects = {
            name: self._build_term(f"objects.{name}", term, SceneObject, self.robot, name)
            for name, term in task.objects.items()
        }
        if objects:
            self.robot.include_objects()
        sensors = {
            name: self._build_term(f"sensors.{name}", term, Sensor, self.robot)
            for name, term in task.sensors.items()
        }
        self._building = "scene."
        self.scene = Scene(
            self.robot, objects, sensors, task.physics, task.physics_dt, substeps, self
        )
        self._building = ""
        self.scene.reset(self.all_rows)
        self.actions = ActionManager(self, task.actions)
        self.set_action_space(self.actions.space)
        self.commands: dict[str, Command] = self.build_terms("commands", task.commands, Command)

        for name, reward in task.rewards.items():
            if math.isinf(reward["weight"]):
                raise InputError(f"rewards.{name}.weight: must be finite")
        weights = self.tensor([term["weight"] * self.step_dt for term in task.rewards.values()])
        self.reward_weights = self.registered.add_shared("reward_weights", weights.view(-1, 1))
        self._rewards = self.build_terms("rewards", task.rewards)
        self._terminations = self.build_terms("terminations", task.terminations)
        self._metrics = self.build_terms("metrics", task.metrics)
        self.metrics_over = {name: term["over"] for name, term in task.metrics.items()}
        self._curricula = self.build_terms("curricula", task.curricula, masked=True)
        self.curriculum: dict[str, Tensor | float] = {}
        """What each curriculum last returned, for the log."""

        startup = self.build_terms("events.startup", task.events.startup, masked=True)
        self._reset_events = self.build_terms("events.reset", task.events.reset, masked=True)
        self._interval_events = self.build_terms(
            "events.interval", task.events.interval, masked=True
        )
        self._timers = {}
        for name, term in task.events.interval.items():
            with at(f"events.interval.{name}"):
                self._building = f"events.interval.{name}."
                self._timers[name] = Timer(self, term["seconds"])
                self._building = ""
        self._start_up(startup)
        # An interval event that draws parameters runs at a reset too, or they would outlive it.
        self._redrawn = {
            name: event
            for name, event in self._interval_events.items()
            if isinstance(event, Randomization)
        }
        # With no rows this changes nothing, and finds a bad setting now, not minutes into a run.
        self._run("events.interval", self._interval_events, ~self.all_rows)
        self.observations = {
            name: ObservationGroup(self, f"observations.{name}", terms)
            for name, terms in task.observations.items()
        }

    def _start_up(self, events: dict[str, Any]) -> None:
        for name, event in events.items():
            before = [self.scene.read(field) for field in ("qpos", "qvel")]
            self._run("events.startup", {name: event}, self.all_rows)
            if not all(map(torch.equal, before, map(self.scene.read, ("qpos", "qvel")))):
                raise InputError(
                    f"events.startup.{name}: moves the robot, which the first reset would undo. "
                    "List it under events.reset"
                )

    def build_terms(
        self,
        path: str,
        terms: Mapping[str, Term],
        base: type = builtins.object,
        masked: bool = False,
    ) -> dict[str, Any]:
        """Instances of `base` or, without one, callables of the env and perhaps a mask."""
        built = {}
        for name, term in terms.items():
            built[name] = self._build_term(f"{path}.{name}", term, base, self)
            if base is object:
                with at(f"{path}.{name}"):
                    check_call(built[name], "env", *["mask"] * masked)
        return built

    def _build_term(self, path: str, term: Term, base: type, *args: Any) -> Any:
        with at(path):
            func = term.func
            if base is not object and not (inspect.isclass(func) and issubclass(func, base)):
                raise InputError(f"func: {term.name} is not a subclass of {base.__name__}")
            if inspect.isabstract(func):
                missing = ", ".join(sorted(func.__abstractmethods__))  # type: ignore[attr-defined]
                raise InputError(f"func: {term.name} lacks {missing}")
            self._building = f"{path}."
            self.random.begin(path)
            built = self._terms[path] = term.build(*args)
            self._building = ""
        for setting, value in getattr(built, "inferred", {}).items():
            self.inferred[f"{path}.{setting}"] = value
        if args and args[0] is self and hasattr(built, "reset"):
            self._stateful[path] = built
        return built

    def adopt(self, name: str, tensor: Tensor, fill: float | None = None) -> Tensor:
        """A term's buffers are named after it, so one class can be used twice."""
        prefix = "" if name.startswith("physics.") else self._building
        return super().adopt(prefix + name, tensor, fill)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        super().load_state_dict(self.actions.completed(state))

    def command(self, name: str, kind: type[Kind] = Command) -> Kind:  # type: ignore[assignment]
        return _named("command", name, self.commands, kind)

    def object(self, name: str) -> SceneObject:
        return _named("object", name, self.scene.objects, SceneObject)

    def sensor(self, name: str, kind: type[Kind] = builtins.object) -> Kind:  # type: ignore[assignment]
        return _named("sensor", name, self.scene.sensors, kind)

    def _run(self, path: str, terms: dict[str, Any], *args: Tensor) -> dict[str, Any]:
        values = {}
        for name, term in terms.items():
            self.random.begin(f"{path}.{name}")
            try:
                values[name] = term(self, *args)
            except InputError:
                with at(f"{path}.{name}"):  # entered only on failure: this loop is hot
                    raise
        return values

    def step(self, action: Tensor | Mapping[str, Tensor]) -> Step:
        """`action` is flat, or has each action term's part under its name."""
        if isinstance(action, Mapping):
            action = self.actions.join(action)
        return super().step(action)

    def start(self, mask: Tensor) -> None:
        self.scene.reset(mask)
        self._run("events.reset", self._reset_events, mask)
        self._run("events.interval", self._redrawn, mask)
        for name, timer in self._timers.items():
            self.random.begin(f"events.interval.{name} timer")
            timer.restart(mask)
        for path, term in self._stateful.items():
            self.random.begin(f"{path} reset")
            term.reset(mask)
        for group in self.observations.values():
            group.reset(mask)

    def advance(self, action: Tensor) -> None:
        self.actions.apply(action)
        self.scene.step()

    def terminations(self) -> dict[str, Tensor]:
        return self._run("terminations", self._terminations)

    def rewards(self) -> dict[str, Tensor]:
        return self._run("rewards", self._rewards)

    def metrics(self) -> dict[str, Tensor]:
        return self.actions.metrics() | self._run("metrics", self._metrics)

    def prepare(self) -> None:
        for name, command in self.commands.items():
            self.random.begin(f"commands.{name}")
            command.update()
        for name, timer in self._timers.items():
            due = timer.tick()
            if maybe_any(due):
                self._run("events.interval", {name: self._interval_events[name]}, due)
                self.random.begin(f"events.interval.{name} due")
                timer.restart(due)
        for group in self.observations.values():
            group.advance()

    def observe(self) -> Observations:
        return {name: group.compute() for name, group in self.observations.items()}

    def review(self, ended: Tensor) -> None:
        values = self._run("curricula", self._curricula, ended)
        self.curriculum = {name: value for name, value in values.items() if value is not None}

    def symmetry(self) -> Symmetry | None:
        side = self.observations["policy"].side_column()
        if side is None or not getattr(self.robot, "mirror", None):
            return None
        mirrors = {name: group.mirror() for name, group in self.observations.items()}
        return Symmetry(mirrors, self.actions.mirror(), side)

    def _watched(self) -> dict[str, Any]:
        return self._terms | super()._watched()

    def _unwatched(self) -> list[Any]:
        return [*super()._unwatched(), self.task, self.inferred]

    def _observation_parts(self, observations: Observations) -> Iterator[tuple[str, Tensor]]:
        for name, group in self.observations.items():
            yield from group.parts(observations[name])


def _named(what: str, name: str, things: Mapping[str, Any], kind: type[Kind]) -> Kind:
    if name not in things:
        raise InputError(f'the task has no {what} "{name}". {suggest(name, things, f"{what}s")}')
    if not isinstance(things[name], kind):
        raise InputError(f'the {what} "{name}" is not a {kind.__name__}')
    return things[name]
