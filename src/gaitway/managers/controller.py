"""A task's side of the exported controller: everything between the sensors and the drives."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from gaitway.managers.actions import JointActionTerm
from gaitway.managers.env import TaskEnv
from gaitway.managers.observations import Remembered

TARGET_OUTPUTS = {"pos": "joint_target", "vel": "joint_velocity_target", "effort": "joint_effort"}


class TaskController(nn.Module):
    """Sensor readings and a memory in; the action, the next memory and joint targets out.

    It runs the env's own terms, so the two cannot disagree. The memory holds each `Remembered`
    term's part, the frames of history, a flag that is 1 after the first step, and the policy's own.
    """

    def __init__(self, env: TaskEnv, policy: Any) -> None:
        super().__init__()
        self.policy, self._env = policy, env
        self._group = group = env.observations["policy"]
        self._remembered = {
            name: term for name, term in group.terms.items() if isinstance(term, Remembered)
        }
        # A real sensor brings its own delay, but nothing else would delay what is remembered.
        self._depth = max(
            options["history"] + options["delay"] * (name in self._remembered)
            for name, options in group.options.items()
        )
        self._columns = group.history_columns(self._depth, delayed=self._remembered)
        self._sizes = [term.memory_size for term in self._remembered.values()]
        self._sizes += [(self._depth - 1) * group.width, 1, policy.state_size]
        self.state_size = sum(self._sizes)
        self.input_names = [name for name in group.terms if name not in self._remembered]

        terms = [term for term in env.actions.terms.values() if isinstance(term, JointActionTerm)]
        self._targets = [
            kind for kind in TARGET_OUTPUTS if any(term.target == kind for term in terms)
        ]
        self.target_names = [TARGET_OUTPUTS[kind] for kind in self._targets]
        self._held = env.robot.actuated[sum(term.action_dim for term in terms) :]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        *readings, state = inputs
        *memories, past, started, recurrent = state.split(self._sizes, 1)
        values = dict(zip(self.input_names, readings, strict=True))
        remembered = list(zip(self._remembered.items(), memories, strict=True))
        values |= {name: term.recall(memory) for (name, term), memory in remembered}
        frames = self._group.condition(torch.cat([values[name] for name in self._group.terms], 1))
        observation, history = frames, []
        if self._depth > 1:
            past = torch.where(started > 0, past, frames.repeat(1, self._depth - 1))
            frames = torch.cat([past, frames], 1)
            observation = frames.index_select(1, self._columns)
            history = [frames[:, self._group.width :]]
        action, recurrent = self.policy.step(observation, recurrent)
        action = action.clamp(*self._env.action_bounds)
        memories = [term.remember(memory, action) for (_, term), memory in remembered]
        next_state = torch.cat([*memories, *history, started * 0 + 1, recurrent], 1)
        return action, next_state, *(self._joint_targets(kind, action) for kind in self._targets)

    def _joint_targets(self, kind: str, action: Tensor) -> Tensor:
        """One kind of target for all actuated joints. Those that no term sets are at rest."""
        actions, robot = self._env.actions, self._env.robot

        def at_rest(joints: list[str]) -> Tensor:
            rest = [robot.default_pos[joint] if kind == "pos" else 0.0 for joint in joints]
            return action[:, :1] * 0 + torch.tensor(rest)

        parts = [
            term.process(part) if term.target == kind else at_rest(term.joints)
            for term, part in zip(
                actions.terms.values(), action.split(actions.widths, 1), strict=True
            )
            if isinstance(term, JointActionTerm)
        ]
        return torch.cat([*parts, at_rest(self._held)] if self._held else parts, 1)

    def metadata(self) -> dict[str, Any]:
        robot = self._env.robot
        drives = [robot.drives[joint] for joint in robot.actuated]
        inputs = {}
        for name in self.input_names:
            meaning = self._group.meaning(name)
            inputs[name] = {"unit": meaning.unit, "frame": meaning.frame}
            inputs[name] |= {"joints": meaning.joints} if meaning.joints else {}  # type: ignore[dict-item]
        return {
            "inputs": inputs,
            "joints": robot.actuated,
            "default_pos": [robot.default_pos[joint] for joint in robot.actuated],
            "stiffness": [drive.stiffness for drive in drives],
            "damping": [drive.damping + drive.passive_damping for drive in drives],
            "joint_damping": [drive.passive_damping for drive in drives],
            # JSON has no infinity.
            "effort_limit": [d.effort_limit if d.effort_limit < math.inf else None for d in drives],
        }
