"""One env and what drives it, with what a spectator may do to them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import mujoco
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.config import Term
from gaitway.errors import InputError
from gaitway.managers import SceneEnv, TaskEnv
from gaitway.policy import Controller
from gaitway.runs import Run, RunConfig
from gaitway.runs.config import without_warp
from gaitway.runs.evaluation import controller_for
from gaitway.runs.exporting import readings_of
from gaitway.sim.terrain import Terrain
from gaitway.tasks.loading import make
from gaitway.tasks.sourced import SourceTask
from gaitway.terms import UniformVelocityCommand

AXES = "vx", "vy", "yaw_rate"


class Player:
    """Steps an env of one row under a controller or, without one, zero or `random` actions."""

    def __init__(
        self, env: SceneEnv, controller: Controller | None, random: bool = False, seed: int = 0
    ) -> None:
        self.env, self.robot, self._controller = env, env.scene.robot, controller
        self._is_random, self._rng = random, np.random.default_rng(seed)
        self.floats = mujoco.mjtJoint.mjJNT_FREE.value in self.robot.file_model.jnt_type
        self.terrain: Terrain | None = getattr(self.robot, "terrain", None)
        self.level = self.terrain.levels // 2 if self.terrain else 0
        """The terrain's level on which episodes start."""
        self.velocity = np.zeros(3)
        """The command that replaces the task's own draws, by `AXES`."""
        self.limits: np.ndarray | None = None
        """The least and the most of each axis in training, if the task can be steered."""
        self._steered: Tensor | None = None
        if isinstance(env, TaskEnv):
            for name, command in env.commands.items():
                if isinstance(command, UniformVelocityCommand):
                    self._steered = command.value
                    self.limits = _limits_of(env.task.commands[name])
        self.rewards = dict.fromkeys(env.statistics.rewards_so_far(0), 0.0)
        """What each term gave in the last step, with its weight."""
        self.ending = ""
        """Why the last episode ended."""
        self.reset()

    @property
    def seconds(self) -> float:
        """Since the episode began."""
        return self._steps * self.env.step_dt

    def reset(self) -> None:
        if self.terrain:
            self.terrain.level.fill_(self.level)
        self.env.reset()
        self._steps = 0
        if self._controller:
            self._state = self._controller.initial_state(1)

    def step(self) -> None:
        env = self.env
        if self._steered is not None:
            self._steered[0] = env.tensor(self.velocity)
            # Only a fall should interrupt whoever is steering.
            env.episode_length_buf.clamp_(max=max(0, env.max_episode_length - 2))
        before = env.statistics.rewards_so_far(0)
        _, _, terminated, truncated, _ = env.step(self._act())
        self._steps += 1
        after = env.statistics.rewards_so_far(0)
        if terminated or truncated:
            summary = env.statistics.pop()
            after = summary.rewards
            self.ending = ", ".join(name for name, count in summary.endings.items() if count)
            self.reset()
        self.rewards = {name: after[name] - before[name] for name in after}

    def shove(self, speed: float) -> None:
        """Add `speed` to a floating base in some level direction, or else to each joint."""
        robot, env = self.robot, self.env
        if self.floats:
            angle = self._rng.uniform(0, math.tau)
            kick = env.tensor([math.cos(angle), math.sin(angle), 0]) * speed
            robot.write_base(env.all_rows, lin_vel_w=robot.base_lin_vel_w + kick)
        elif robot.joints:
            kick = env.tensor(self._rng.choice([-speed, speed], len(robot.joints)))
            robot.write_joints(env.all_rows, vel=robot.joint_vel() + kick)

    def _act(self) -> Tensor:
        if self._controller:
            outputs = self._controller(readings_of(self.env), self._state)
            self._state = outputs["next_state"]
            return torch.from_numpy(outputs["action"])
        if not self._is_random:
            return torch.zeros_like(self.env.action)
        space = self.env.single_action_space
        if isinstance(space, spaces.Box):  # bounds may be far beyond what a policy gives
            return self.env.tensor(self._rng.uniform(-1, 1, (1, *space.shape)))
        space.seed(int(self._rng.integers(2**31)))
        return torch.as_tensor(space.sample())[None]


def _limits_of(command: Term) -> np.ndarray:
    usual = Term(UniformVelocityCommand)
    return np.array([(command if axis in command.settings else usual)[axis] for axis in AXES])


@contextmanager
def open_player(
    config: RunConfig, run: Run | None = None, random: bool = False
) -> Iterator[Player]:
    """The task of `config` on the CPU, under the controller of `run` if there is one."""
    if isinstance(config.task, SourceTask):
        raise InputError(
            f"{config.name} belongs to another simulator, and gaitway draws only its own MuJoCo "
            "scenes. Use that simulator's viewer"
        )
    with make(without_warp(config.task), 1, "cpu", config.seed) as env:
        if not isinstance(env, SceneEnv):
            raise InputError(f"{config.name} has no MuJoCo scene, so there is nothing to draw")
        yield Player(env, controller_for(run, env) if run else None, random, config.seed)
