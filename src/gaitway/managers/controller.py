"""A task's side of the exported controller: everything between the sensors and the drives."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from gaitway.errors import InputError
from gaitway.managers.drive_terms import DriveTerm
from gaitway.managers.env import TaskEnv
from gaitway.managers.observations import Meaning, Remembered

TARGET_OUTPUTS = {"pos": "joint_target", "vel": "joint_velocity_target", "effort": "joint_effort"}


class TaskController(nn.Module):
    """Sensor readings and a memory in; the action, the next memory and joint targets out.

    It runs the env's own terms, so the two cannot disagree. The memory holds each `Remembered`
    term's part, the last targets of terms that need them, the frames of history, those of each
    image, a flag that is 1 after the first step, and the policy's own.
    """

    def __init__(self, env: TaskEnv, policy: Any) -> None:
        super().__init__()
        self.policy, self._env = policy, env
        self._group = group = env.observations["policy"]
        self._remembered = {
            name: term for name, term in group.terms.items() if isinstance(term, Remembered)
        }
        self.input_names = [name for name in group.terms if name not in self._remembered]
        self.input_names += group.images
        # A real sensor brings its own delay, but nothing else would delay what is remembered.
        self._depth = max(
            (
                options["history"] + options["delay"] * (name in self._remembered)
                for name, options in group.options.items()
            ),
            default=1,
        )
        self._columns = group.history_columns(self._depth, delayed=self._remembered)
        self._terms, self._encoders = exported_terms(env), _encoders(env)
        self._holding = [name for name, term in self._terms.items() if term.holds]
        self._sizes = [term.memory_size for term in self._remembered.values()]
        self._sizes += [len(self._terms[name].driven) for name in self._holding]
        self._image_sizes = [(x.history - 1) * math.prod(x.shape) for x in group.images.values()]
        self._sizes += [(self._depth - 1) * group.width, sum(self._image_sizes)]
        self._sizes += [1, policy.state_size]
        self.state_size = sum(self._sizes)
        self._drives = env.robot.actuated + env.robot.tendons
        self._rest = {name: env.robot.rest(name) for name in self._drives}
        kinds = {term.target for term in self._terms.values()}
        self._targets = [kind for kind in TARGET_OUTPUTS if kind in kinds]
        self.target_names = [TARGET_OUTPUTS[kind] for kind in self._targets]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        *readings, state = inputs
        *memories, past, past_images, started, recurrent = state.split(self._sizes, 1)
        values = dict(zip(self.input_names, readings, strict=True))
        count = len(self._remembered)
        remembered = list(zip(self._remembered.items(), memories[:count], strict=True))
        held = dict(zip(self._holding, memories[count:], strict=True))
        values |= {name: term.recall(memory) for (name, term), memory in remembered}
        vector, history = self._vector(values, past, started)
        images, image_history = self._images(values, past_images, started)
        action, recurrent = self.policy.step(self._group.joined(images, vector), recurrent)
        action = action.clamp(*self._env.action_bounds)

        parts, targets = self._env.actions.split(action), {}
        for name, term in self._terms.items():
            if not term.measured and not term.holds:
                targets[name] = term.process(parts[name])
                continue
            last = pos = self._positions(values, term.measured) if term.measured else action
            if term.holds:
                first = (
                    self._positions(values, term.driven)
                    if term.measured
                    else self._at_rest(term.target, term.driven, action)
                )
                last = torch.where(started > 0, held[name], first)
            targets[name] = term.targets(parts[name], pos, last)
        memories = [term.remember(memory, action) for (_, term), memory in remembered]
        memories += [targets[name] for name in self._holding]
        next_state = torch.cat([*memories, *history, *image_history, started * 0 + 1, recurrent], 1)
        return action, next_state, *(self._joined(kind, targets, action) for kind in self._targets)

    def _vector(
        self, values: dict[str, Tensor], past: Tensor, started: Tensor
    ) -> tuple[Tensor | None, list[Tensor]]:
        """The terms that are no images as the policy sees them, and what to remember of them."""
        group = self._group
        if not group.terms:
            return None, []
        frames = group.condition(torch.cat([values[name] for name in group.terms], 1))
        if self._depth == 1:
            return frames, []
        past = torch.where(started > 0, past, frames.repeat(1, self._depth - 1))
        frames = torch.cat([past, frames], 1)
        return frames.index_select(1, self._columns), [frames[:, group.width :]]

    def _images(
        self, values: dict[str, Tensor], pasts: Tensor, started: Tensor
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The same for the images."""
        images, history, start = {}, [], 0
        for (name, image), size in zip(self._group.images.items(), self._image_sizes, strict=True):
            frames, (height, width, channels) = image.condition(values[name]), image.shape
            if size:
                past = pasts[:, start : start + size].unflatten(1, (height, width, -1))
                first = torch.cat([frames] * (image.history - 1), 3)
                frames = torch.cat([past.where(started[..., None, None] > 0, first), frames], 3)
                history.append(frames[..., channels:].flatten(1))
            images[name], start = frames, start + size
        return images, history

    def _positions(self, values: dict[str, Tensor], joints: Any) -> Tensor:
        found = (self._encoders[joint] for joint in joints)
        return torch.stack([values[name][:, column] + zero for name, column, zero in found], 1)

    def _at_rest(self, kind: str, drives: Any, like: Tensor) -> Tensor:
        return like[:, :1] * 0 + torch.tensor(
            [self._rest[name] * (kind == "pos") for name in drives]
        )

    def _joined(self, kind: str, targets: dict[str, Tensor], action: Tensor) -> Tensor:
        """One kind of target for all drives. Those that no term sets are at rest."""
        terms = {name: term for name, term in self._terms.items() if term.target == kind}
        order = [drive for term in terms.values() for drive in term.driven]
        parts = [targets[name] for name in terms]
        if others := [drive for drive in self._drives if drive not in order]:
            parts.append(self._at_rest(kind, others, action))
        places = [(order + others).index(drive) for drive in self._drives]
        joined = torch.cat(parts, 1)
        return joined if places == sorted(places) else joined.index_select(1, torch.tensor(places))

    def metadata(self) -> dict[str, Any]:
        robot = self._env.robot
        drives = [robot.drives[name] for name in self._drives]
        inputs = {}
        for name in self.input_names:
            meaning = self._group.meaning(name)
            inputs[name] = {"unit": meaning.unit, "frame": meaning.frame}
            inputs[name] |= {"joints": meaning.joints} if meaning.joints else {}  # type: ignore[dict-item]
        return {
            "inputs": inputs,
            "joints": self._drives,
            "default_pos": list(self._rest.values()),
            "stiffness": [drive.stiffness for drive in drives],
            "damping": [drive.damping + drive.passive_damping for drive in drives],
            "joint_damping": [drive.passive_damping for drive in drives],
            # JSON has no infinity.
            "effort_limit": [d.effort_limit if d.effort_limit < math.inf else None for d in drives],
            "gravity_compensation": bool(self._env.scene.model.body_gravcomp.any()),
        }


def exported_terms(env: TaskEnv) -> dict[str, DriveTerm]:
    """The action terms whose targets follow from the controller's inputs.

    A kind of target is given for all its drives or for none.
    """
    encoders = _encoders(env)
    terms = {name: t for name, t in env.actions.terms.items() if isinstance(t, DriveTerm)}
    lost: set[str] = {
        t.target for t in terms.values() if not t.is_exported or set(t.measured) - set(encoders)
    }
    # A term's own `process` reads the env, which the controller has not.
    lost |= {
        t.target
        for t in terms.values()
        if (t.measured or t.holds) and type(t).process is not DriveTerm.process
    }
    if any(term.driven for name, term in env.actions.terms.items() if name not in terms):
        lost = set(TARGET_OUTPUTS)
    kept = {name: term for name, term in terms.items() if term.target not in lost}
    for name, term in env.observations["policy"].terms.items():
        if getattr(term, "follows", None) not in (None, *kept):
            raise InputError(
                f"observations.policy.{name}: the exported controller can only work this out "
                f"if the group has joint_pos for all joints of actions.{term.follows}"
            )
    return kept


def _encoders(env: TaskEnv) -> dict[str, tuple[str, int, float]]:
    """For each joint whose position is an input: the input, its column, and what to add."""
    group, found = env.observations["policy"], {}
    for name in reversed(group.terms):
        meaning = Meaning() if isinstance(group.terms[name], Remembered) else group.meaning(name)
        for column, (joint, zero) in enumerate(
            zip(meaning.joints or (), meaning.zero or (), strict=False)
        ):
            found[joint] = name, column, zero
    return found
