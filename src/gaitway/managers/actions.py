"""Action terms, and the manager that splits one flat action over them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.config import Term, suggest
from gaitway.env import Mirror
from gaitway.errors import InputError

if TYPE_CHECKING:
    from gaitway.managers.env import TaskEnv

_KEPT = "processed."  # in a saved state, before a term's name


class ActionTerm(ABC):
    """Turns its part of the policy's output into commands. Built as `cls(env, **settings)`."""

    bound: float = 1.0
    """The policy's output is clipped to plus and minus this, which is the action space."""
    driven: Sequence[str] = ()
    """The joints and tendons that it commands, which no other term may."""

    @property
    @abstractmethod
    def action_dim(self) -> int: ...

    @abstractmethod
    def process(self, action: Tensor) -> Tensor:
        """The command, in physical units."""

    @abstractmethod
    def apply(self, processed: Tensor) -> None:
        """Give the command to the scene, once per control step."""

    def in_force(self) -> Tensor | None:
        """The present command, if the term keeps it. Otherwise the manager does."""
        return None

    def metrics(self) -> dict[str, Tensor]:
        """Measurements for the statistics, where the term's name is put before each."""
        return {}

    def mirror(self) -> Mirror | None:
        return None


class ActionManager:
    def __init__(self, env: "TaskEnv", terms: dict[str, Term]) -> None:
        if not terms:
            raise InputError("actions: a task needs at least one action term")
        self._env = env
        self.terms: dict[str, ActionTerm] = env.build_terms("actions", terms, ActionTerm)
        self.widths = [term.action_dim for term in self.terms.values()]
        self.total_action_dim = sum(self.widths)
        owners: dict[str, str] = {}
        for name, term in self.terms.items():
            for joint in term.driven:
                if owners.setdefault(joint, name) != name:
                    raise InputError(f"actions.{name}: {joint} already has actions.{owners[joint]}")
        # From here on, "@actuated" follows the action: first its joints, then those that it holds.
        places = {joint: place for place, joint in enumerate(owners)}
        for names in env.robot.actuated, env.robot.tendons:
            names[:] = sorted(names, key=lambda name: places.get(name, len(places)))
        bounds = np.repeat([term.bound for term in self.terms.values()], self.widths)
        self.space = spaces.Box(-bounds.astype(np.float32), bounds.astype(np.float32))
        self._kept: dict[str, Tensor] = {}
        self._keeps = {name for name, term in self.terms.items() if term.in_force() is None}

    def get_term(self, name: str) -> ActionTerm:
        if name not in self.terms:
            raise InputError(
                f'there is no action term "{name}". {suggest(name, self.terms, "terms")}'
            )
        return self.terms[name]

    @property
    def raw(self) -> Tensor:
        """This step's flat action, inside the action space. Zero at the start of an episode."""
        return self._env.action

    @property
    def previous(self) -> Tensor:
        """The flat action of the step before."""
        return self._env.previous_action

    @property
    def processed(self) -> dict[str, Tensor]:
        """Each term's command, in physical units."""
        commands = {}
        for name, term in self.terms.items():
            command = term.in_force()
            if command is None and name not in self._kept:
                self._keep(name, term.process(self.split(self.raw)[name]))
            commands[name] = (self._kept[name] if command is None else command).clone()
        return commands

    def split(self, action: Tensor) -> dict[str, Tensor]:
        """Each term's part of a flat action."""
        return dict(zip(self.terms, action.split_with_sizes(self.widths, 1), strict=True))

    def join(self, parts: Mapping[str, Tensor]) -> Tensor:
        """The flat action, from each term's part."""
        env, columns = self._env, []
        for name in parts.keys():  # noqa: SIM118 (a TensorDict iterates over its rows)
            self.get_term(name)
        for name, term in self.terms.items():
            if name not in parts.keys():  # noqa: SIM118
                raise InputError(f'action: has no part for the term "{name}"')
            if parts[name] is None:
                raise InputError(f"action.{name}: is None")
            columns.append(torch.as_tensor(parts[name], dtype=torch.float32, device=env.device))
            if columns[-1].shape != (shape := (env.num_envs, term.action_dim)):
                raise InputError(
                    f"action.{name}: has shape {tuple(columns[-1].shape)}, not {shape}"
                )
        return torch.cat(columns, 1)

    def apply(self, action: Tensor) -> None:
        for name, part in self.split(action).items():
            self._env.random.begin(f"actions.{name}")
            term = self.terms[name]
            command = term.process(part)
            term.apply(command)
            if (
                name in self._keeps
                and isinstance(command, Tensor)
                and command.shape[:1] == part.shape[:1]
            ):
                self._keep(name, command).copy_(command)

    def _keep(self, name: str, like: Tensor) -> Tensor:
        """The buffer for a term's command, made when its shape is first known."""
        if name not in self._kept:
            with torch.inference_mode(False):
                zeros = torch.zeros(like.shape, dtype=like.dtype, device=self._env.device)
            self._kept[name] = self._env.adopt(_KEPT + name, zeros, fill=0)
        return self._kept[name]

    def completed(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """A saved state that fits this manager, though either may not have had a step yet."""
        for name in self._keeps:
            if _KEPT + name in state:
                self._keep(name, state[_KEPT + name])
        return {_KEPT + name: torch.zeros_like(x) for name, x in self._kept.items()} | state

    def metrics(self) -> dict[str, Tensor]:
        return {
            f"{name}_{metric}": value
            for name, term in self.terms.items()
            for metric, value in term.metrics().items()
        }

    def mirror(self) -> Mirror:
        mirrors = []
        for name, term in self.terms.items():
            mirror = term.mirror()
            if mirror is None:
                raise InputError(f"actions.{name}: has no mirror image")
            mirrors.append(mirror)
        return Mirror.join(mirrors)
