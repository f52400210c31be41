"""The walk test: what "it walks" means.

The exported controller alone drives the robot's file as its makers wrote it: their time step,
solver and collision geoms, with the controller's PD gains in place of their actuators.
"""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaitway import terms
from gaitway.config import Term
from gaitway.env import Summary
from gaitway.errors import InputError
from gaitway.managers import ActionTerm, Events, Observation, Task, TaskEnv
from gaitway.managers.controller import TARGET_OUTPUTS
from gaitway.policy import Controller
from gaitway.sim import ContactSensor, Legged, Physics, Terrain

TRIALS = 64
SEGMENTS, SEGMENT_SECONDS, SETTLING_SECONDS = 2, 5.0, 1.0
COMMAND_LIMITS = (1.0, 0.5, 1.0)
FALLEN_TILT, FALLEN_HEIGHT = math.radians(60), 0.5
MOVING_SPEED = 0.3

MOST_FALLS, MOST_ERROR, LEAST_SWING = 2, 0.15, 0.10

_RECORD: ContextVar[dict[str, Any] | None] = ContextVar("record", default=None)


@contextmanager
def recorded_walk() -> Iterator[dict[str, Any]]:
    """Gives a dict that the first `walk` inside fills with what it saw, as plain data."""
    record: dict[str, Any] = {}
    token = _RECORD.set(record)
    try:
        yield record
    finally:
        _RECORD.reset(token)


def walk_test(env: TaskEnv, controller: Controller, summary: Summary) -> dict[str, Any]:
    """64 trials of 10 s from the default pose, with a new command at 0 s and at 5 s."""
    return walk(as_written(env, controller.metadata), controller)


def walk(task: Task, controller: Controller, most_error: float = MOST_ERROR) -> dict[str, Any]:
    """The walk test on a task from `as_written`, which the caller may have made harder."""
    limits = np.array(COMMAND_LIMITS)
    commands = np.random.default_rng(0).uniform(-limits, limits, (SEGMENTS, TRIALS, 3))
    with Trials(task, controller) as world:
        score, record = _Score(world), _RECORD.get()
        recorder = _Recorder(world) if record == {} else None
        for command in world.tensor(commands):
            for step in range(round(SEGMENT_SECONDS / world.step_dt)):
                world.follow(command)
                score.watch(command, scored=step >= round(SETTLING_SECONDS / world.step_dt))
                if recorder:
                    recorder.watch()
            score.end_segment(command)
        if recorder and record is not None:
            record |= recorder.record(commands)
    return score.verdict(most_error)


def check(env: TaskEnv) -> None:
    if not isinstance(env.robot, Legged):
        raise InputError("the walk test needs a robot that is a Quadruped or a Biped")
    env.command("velocity")


walk_test.check = check  # type: ignore[attr-defined]


class Trials(TaskEnv):
    """The worlds of a task from `as_written`, driven by a controller."""

    def __init__(self, task: Task, controller: Controller) -> None:
        super().__init__(task, TRIALS)
        self._controller, self._memory = controller, controller.initial_state(TRIALS)
        self.fallen = torch.zeros(TRIALS, dtype=torch.bool)
        self.feet = self.sensor("walk_test", ContactSensor)

    def follow(self, command: Tensor) -> None:
        """One control step under a velocity command."""
        self.command("velocity").value.copy_(command)
        outputs = self._controller(self.observations["policy"].readings(), self._memory)
        self._memory, held = outputs["next_state"], self.robot.targets
        targets = (outputs.get(name, held[kind]) for kind, name in TARGET_OUTPUTS.items())
        self.fallen |= self.step(torch.cat(list(map(torch.as_tensor, targets)), 1))[2]

    def velocity(self) -> Tensor:
        """What a command asks for: forward and leftward speed and yaw rate, in the body's frame."""
        return torch.cat([self.robot.base_lin_vel_b[:, :2], self.robot.base_ang_vel_b[:, 2:]], 1)


def as_written(env: TaskEnv, metadata: dict[str, Any]) -> Task:
    """The task's sensors on the whole robot, on a plane, driven by joint targets alone."""
    assert isinstance(env.robot, Legged)
    task, joints = env.task, tuple(metadata["joints"])
    physics_dt = env.robot.file_model.opt.timestep
    drives = {
        setting: {
            joint: math.inf if value is None else value
            for joint, value in zip(joints, metadata[setting], strict=True)
        }
        for setting in ("default_pos", "stiffness", "damping", "effort_limit")
    }
    drives["default_pos"] = env.robot.default_pos | drives["default_pos"]
    sensed = {name: task.observations["policy"][name] for name in metadata["inputs"]}
    quiet = {"noise": None, "noise_std": None, "bias": None, "delay": 0, "history": 1}
    clean: dict[str, Observation] = {name: term.replace(**quiet) for name, term in sensed.items()}
    never = (1e6, 1e6)
    return dataclasses.replace(
        task,
        physics_dt=physics_dt,
        control_dt=physics_dt * max(1, round(metadata["control_dt"] / physics_dt)),
        episode_seconds=never[0],
        robot=task.robot.replace(simplify=False, delay=0, actuated=joints, **drives),
        physics=Physics(threads=task.physics.threads),
        sensors=task.sensors | {"walk_test": Term(ContactSensor, against=env.robot.floor)},
        objects={name: term for name, term in task.objects.items() if term.func is not Terrain},
        actions={"targets": Term(_Targets)},
        commands=task.commands | {"velocity": Term(terms.UniformVelocityCommand, seconds=never)},
        observations={"policy": clean},
        rewards={},
        terminations={
            "tilted": Term(terms.bad_orientation, limit=FALLEN_TILT),
            "low": Term(terms.base_too_low, share=FALLEN_HEIGHT),
        },
        events=Events(),
        curricula={},
        metrics={},
    )


class _Targets(ActionTerm):
    """Passes the controller's position, velocity and effort targets straight to the drives."""

    bound = math.inf

    def __init__(self, env: TaskEnv) -> None:
        self._robot = env.robot

    @property
    def action_dim(self) -> int:
        return len(TARGET_OUTPUTS) * len(self._robot.drives)

    def process(self, action: Tensor) -> Tensor:
        return action

    def apply(self, processed: Tensor) -> None:
        for kind, part in zip(TARGET_OUTPUTS, processed.chunk(3, 1), strict=True):
            self._robot.targets[kind].copy_(part)


class _Score:
    """A trial is scored until it falls. The segment in which it falls is left out."""

    def __init__(self, world: Trials) -> None:
        self._world, self._feet, self._fallen = world, world.feet, world.fallen
        self._velocities: list[Tensor] = []
        self._errors: list[Tensor] = []
        self._swing_time, self._swing_squares = torch.zeros(2, len(world.feet.names))

    def watch(self, command: Tensor, scored: bool) -> None:
        if scored:
            self._velocities.append(self._world.velocity())
            moving = (command[:, :2].norm(dim=1) > MOVING_SPEED) & ~self._fallen
            swings = self._feet.last_air_time * (self._feet.touchdown & moving[:, None])
            self._swing_time += swings.sum(0)
            self._swing_squares += swings.square().sum(0)

    def end_segment(self, command: Tensor) -> None:
        self._errors.append((torch.stack(self._velocities).mean(0) - command)[~self._fallen])
        self._velocities.clear()

    def verdict(self, most_error: float) -> dict[str, Any]:
        errors, falls = torch.cat(self._errors), int(self._fallen.sum())
        velocity_error = errors[:, :2].norm(dim=1).mean().item()
        yaw_rate_error = errors[:, 2].abs().mean().item()
        swing = (self._swing_squares / self._swing_time).nan_to_num(0).min().item()
        return {
            "passed": falls <= MOST_FALLS
            and velocity_error <= most_error
            and yaw_rate_error <= most_error
            and swing >= LEAST_SWING,
            "falls": falls,
            "velocity_error": velocity_error,
            "yaw_rate_error": yaw_rate_error,
            "swing_time": swing,
        }


class _Recorder:
    """Every segment's mean velocity, and the whole of the median trial."""

    def __init__(self, world: Trials) -> None:
        self._world = world
        self._steps: list[tuple[Tensor, Tensor, Tensor]] = []

    def watch(self) -> None:
        world = self._world
        self._steps.append((world.velocity(), world.feet.in_contact, ~world.fallen))

    def record(self, commands: np.ndarray) -> dict[str, Any]:
        dt = self._world.step_dt
        velocity, down, upright = (torch.stack(x).numpy() for x in zip(*self._steps, strict=True))
        segments = velocity.astype(float).reshape(SEGMENTS, -1, TRIALS, 3)
        means = segments[:, round(SETTLING_SECONDS / dt) :].mean(1)
        scored, lasted = upright.reshape(SEGMENTS, -1, TRIALS)[:, -1], upright.sum(0)
        errors = np.linalg.norm(means - commands, axis=2).sum(0)
        trial = np.lexsort((errors, -lasted))[TRIALS // 2]
        end = lasted[trial]
        feet = zip(self._world.feet.names, down[:end, trial].T, strict=True)
        return {
            "commanded": commands[scored].round(4).tolist(),
            "achieved": means[scored].round(4).tolist(),
            "step_dt": dt,
            "seconds": len(velocity) * dt,
            "commands": commands[:, trial].round(4).tolist(),
            "velocity": velocity[:end, trial].astype(float).round(3).tolist(),
            "fell": not upright[-1, trial],
            # For each foot, the steps at which it lands and lifts, in pairs.
            "stances": {
                name: np.flatnonzero(np.diff(np.pad(on, 1))).reshape(-1, 2).tolist()
                for name, on in feet
            },
        }
