"""Action terms, and the manager that splits one flat action over them."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from gymnasium import spaces
from torch import Tensor

from gaitway.config import Patterns, PerName, Term, at, per_name
from gaitway.env import Mirror
from gaitway.errors import InputError
from gaitway.managers.mirrors import joint_mirror
from gaitway.sim.robot import Target

if TYPE_CHECKING:
    from gaitway.managers.env import TaskEnv

_NO_CLIP = (-math.inf, math.inf)


class ActionTerm(ABC):
    """Turns its part of the policy's output into commands. Built as `cls(env, **settings)`."""

    bound: float = 1.0
    """The policy's output is clipped to plus and minus this, which is the action space."""

    @property
    @abstractmethod
    def action_dim(self) -> int: ...

    @abstractmethod
    def process(self, action: Tensor) -> Tensor:
        """The command, in physical units."""

    @abstractmethod
    def apply(self, processed: Tensor) -> None:
        """Give the command to the scene, once per control step."""

    def mirror(self) -> Mirror | None:
        return None


class JointActionTerm(ActionTerm):
    """Sets one kind of target of some joints to `clip(scale * action + offset)`."""

    target: ClassVar[Target]

    def __init__(
        self,
        env: "TaskEnv",
        *,
        joints: Patterns = ".*",
        scale: PerName = 1.0,
        offset: PerName | Literal["default"] = 0.0,
        clip: tuple[float, float] | dict[str, tuple[float, float]] | None = None,
        bound: float = 1.0,
    ) -> None:
        robot = self._robot = env.robot
        with at("joints"):
            self.joints = names = robot.find_actuated(joints)
        if not bound > 0:
            raise InputError(f"bound: must be above 0, not {bound}")
        self.bound = bound
        with at("scale"):
            self._scales = per_name(scale, names, 1.0)
        with at("offset"):
            rest = [robot.default_pos[name] if self.target == "pos" else 0.0 for name in names]
            self._offsets = rest if isinstance(offset, str) else per_name(offset, names, 0.0)
        if not all(map(math.isfinite, self._scales + self._offsets)):
            raise InputError("scale and offset must be finite")
        self._scale, self._offset = env.tensor(self._scales), env.tensor(self._offsets)
        self._clip = None
        if clip is not None:
            with at("clip"):
                ranges = clip if isinstance(clip, dict) else {".*": clip}
                if any(low > high for low, high in ranges.values()):
                    raise InputError(f"a range goes from low to high, unlike {clip}")
                ends = [{key: pair[end] for key, pair in ranges.items()} for end in (0, 1)]
                self._clip = [env.tensor(per_name(ends[e], names, _NO_CLIP[e])) for e in (0, 1)]
        self._columns = robot.columns("drive", tuple(names))
        self.prepare_drives(env)

    @abstractmethod
    def prepare_drives(self, env: "TaskEnv") -> None:
        """Check that the drives can follow this kind of target, and stop them fighting it."""

    @property
    def action_dim(self) -> int:
        return len(self.joints)

    def process(self, action: Tensor) -> Tensor:
        target = action * self._scale + self._offset
        return target if self._clip is None else target.clamp(*self._clip)

    def apply(self, processed: Tensor) -> None:
        self._robot.targets[self.target][:, self._columns] = processed

    def mirror(self) -> Mirror | None:
        if 0 in self._scales:
            return None
        targets = joint_mirror(self._robot, self.joints, about_default=self.target == "pos")
        pairs = list(zip(self._scales, self._offsets, strict=True))
        return targets and targets.scaled([1 / s for s, _ in pairs], [-o / s for s, o in pairs])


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
            for joint in term.joints if isinstance(term, JointActionTerm) else ():
                if owners.setdefault(joint, name) != name:
                    raise InputError(f"actions.{name}: {joint} already has actions.{owners[joint]}")
        # From here on, "@actuated" follows the action: first its joints, then those that it holds.
        env.robot.actuated = list(dict.fromkeys([*owners, *env.robot.actuated]))
        bounds = np.repeat([term.bound for term in self.terms.values()], self.widths)
        self.space = spaces.Box(-bounds.astype(np.float32), bounds.astype(np.float32))

    def apply(self, action: Tensor) -> None:
        parts = action.split_with_sizes(self.widths, 1)
        for (name, term), part in zip(self.terms.items(), parts, strict=True):
            self._env.random.begin(f"actions.{name}")
            term.apply(term.process(part))

    def mirror(self) -> Mirror:
        mirrors = []
        for name, term in self.terms.items():
            mirror = term.mirror()
            if mirror is None:
                raise InputError(f"actions.{name}: has no mirror image")
            mirrors.append(mirror)
        return Mirror.join(mirrors)
