"""Curricula. Each is called after every step with the mask of ended rows, before they reset.

What one returns is logged.
"""

from torch import Tensor

from gaitway.config import at, suggest
from gaitway.errors import InputError
from gaitway.managers import TaskEnv
from gaitway.terms.commands import UniformVelocityCommand

Stages = tuple[tuple[int, float], ...]


class _Schedule:
    """A value that changes when the env has taken certain numbers of steps."""

    def __init__(self, env: TaskEnv, first: float, stages: Stages) -> None:
        starts = [start for start, _ in stages]
        if starts != sorted(set(starts)):
            raise InputError(f"stages: their steps must rise, unlike {starts}")
        self._starts = env.steps.new_tensor(starts)
        self._values = env.tensor([first, *(value for _, value in stages)])

    def value(self, env: TaskEnv) -> Tensor:
        return self._values.take((self._starts <= env.steps).sum())


class modify_reward_weight(_Schedule):
    """Change the weight of the reward `term`. Each stage is (step of the env, weight)."""

    def __init__(self, env: TaskEnv, *, term: str, stages: Stages) -> None:
        rewards = env.task.rewards
        if term not in rewards:
            raise InputError(
                f'term: there is no reward "{term}". {suggest(term, rewards, "rewards")}'
            )
        super().__init__(env, rewards[term]["weight"], stages)
        self._index = list(rewards).index(term)

    def __call__(self, env: TaskEnv, ended: Tensor) -> Tensor:
        weight = self.value(env)
        env.reward_weights[self._index] = weight * env.step_dt
        return weight


class scale_commands(_Schedule):
    """Scale the draws of a velocity command. Each stage is (step of the env, scale)."""

    def __init__(self, env: TaskEnv, *, command: str = "velocity", stages: Stages) -> None:
        super().__init__(env, 1.0, stages)
        with at("command"):
            self._command = env.command(command, UniformVelocityCommand)

    def __call__(self, env: TaskEnv, ended: Tensor) -> Tensor:
        scale = self.value(env)
        self._command.scale[:] = scale
        return scale
