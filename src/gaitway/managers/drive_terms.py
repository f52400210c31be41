"""The bases of action terms that set the targets of drives."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from torch import Tensor

from gaitway.config import Patterns, PerName, at, per_name
from gaitway.env import Mirror
from gaitway.errors import InputError
from gaitway.managers.actions import ActionTerm
from gaitway.managers.mirrors import joint_mirror
from gaitway.sim.actuation import Target

if TYPE_CHECKING:
    from gaitway.managers.env import TaskEnv

Clip: TypeAlias = tuple[float, float] | dict[str, tuple[float, float]] | None

_NO_CLIP = (-math.inf, math.inf)


class Affine:
    """`clip(scale * action + offset)`, with each one value, or values by patterns of `names`."""

    def __init__(
        self,
        env: "TaskEnv",
        names: Sequence[str],
        scale: PerName,
        offset: PerName,
        clip: Clip,
        kind: str,
    ) -> None:
        with at("scale"):
            self.scales = per_name(scale, names, 1.0, kind)
        with at("offset"):
            self.offsets = per_name(offset, names, 0.0, kind)
        if not all(map(math.isfinite, self.scales + self.offsets)):
            raise InputError("scale and offset must be finite")
        self.scale, self.offset = env.tensor(self.scales), env.tensor(self.offsets)
        self._clip = None
        if clip is not None:
            with at("clip"):
                ranges = clip if isinstance(clip, dict) else {".*": clip}
                if any(low > high for low, high in ranges.values()):
                    raise InputError(f"a range goes from low to high, unlike {clip}")
                ends = [{key: pair[end] for key, pair in ranges.items()} for end in (0, 1)]
                self._clip = [
                    env.tensor(per_name(ends[e], names, _NO_CLIP[e], kind)) for e in (0, 1)
                ]

    def __call__(self, action: Tensor) -> Tensor:
        return self.clip(action * self.scale + self.offset)

    def clip(self, values: Tensor) -> Tensor:
        return values if self._clip is None else values.clamp(*self._clip)


class DriveTerm(ActionTerm):
    """Sets one kind of target of the drives `driven`, by a rule that is exported with the policy.

    Each target moves a share 1 - `smoothing` of the way from the last one to the rule's.
    """

    target: Target
    measured: tuple[str, ...] = ()
    """The joints whose positions the rule needs. An episode's targets then start at the joints."""
    holds: bool = False
    """Whether the rule needs the last targets."""
    is_exported: bool = True

    def __init__(
        self, env: "TaskEnv", driven: Sequence[str], bound: float, smoothing: float
    ) -> None:
        if not bound > 0:
            raise InputError(f"bound: must be above 0, not {bound}")
        if not 0 <= smoothing < 1:
            raise InputError(f"smoothing: must be from 0 to below 1, not {smoothing}")
        self._robot, self.driven, self.bound = env.robot, tuple(driven), bound
        self._smoothing, self.holds = smoothing, self.holds or bool(smoothing)
        self._columns = env.robot.columns("drive", self.driven)
        self.prepare_drives(env)

    def prepare_drives(self, env: "TaskEnv") -> None:
        """Check that the drives can follow this kind of target, and stop them fighting it."""
        needed, *fighting = {
            "pos": ["stiffness"],
            "vel": ["damping", "stiffness"],
            "effort": ["", "stiffness", "damping"],
        }[self.target]
        drives = {name: env.robot.drives[name] for name in self.driven}
        for name, drive in drives.items():
            if needed and not getattr(drive, needed) > 0:
                raise InputError(
                    f"{name} has no {needed}, so it would ignore its target. Set robot.{needed}"
                )
        for gain in fighting:
            if any(getattr(drive, gain) for drive in drives.values()):
                for drive in drives.values():
                    setattr(drive, gain, 0.0)
                env.robot.write_gains(env.all_rows, tuple(drives), **{gain: 0.0})

    @abstractmethod
    def rule(self, action: Tensor, pos: Tensor, last: Tensor) -> Tensor:
        """The targets, from the positions of the `measured` joints and, if it `holds`, the last."""

    def targets(self, action: Tensor, pos: Tensor, last: Tensor) -> Tensor:
        wanted = self.rule(action, pos, last)
        return wanted + self._smoothing * (last - wanted) if self._smoothing else wanted

    def process(self, action: Tensor) -> Tensor:
        pos = self._robot.actuation.encoders(self.measured) if self.measured else action
        return self.targets(action, pos, self.in_force() if self.holds else action)

    def apply(self, processed: Tensor) -> None:
        self._robot.targets[self.target][:, self._columns] = processed

    def in_force(self) -> Tensor:
        return self._robot.targets[self.target][:, self._columns]

    def reset(self, mask: Tensor) -> None:
        if self.measured and self.target == "pos":
            robot = self._robot
            robot.actuation.settle(
                mask, robot.actuation.encoders(tuple(self.driven)), self._columns
            )


class JointActionTerm(DriveTerm):
    """Sets one kind of target of some joints to `clip(scale * action + offset)`."""

    def __init__(
        self,
        env: "TaskEnv",
        *,
        joints: Patterns = ".*",
        scale: PerName = 1.0,
        offset: PerName | Literal["default"] = 0.0,
        clip: Clip = None,
        bound: float = 1.0,
        smoothing: float = 0.0,
    ) -> None:
        self.joints = names = self.find(env, joints)
        if isinstance(offset, str):
            offset = {name: env.robot.rest(name) if self.target == "pos" else 0.0 for name in names}
        self._affine = Affine(env, names, scale, offset, clip, "joints")
        super().__init__(env, names, bound, smoothing)

    def find(self, env: "TaskEnv", patterns: Patterns) -> list[str]:
        with at("joints"):
            return env.robot.find_actuated(patterns)

    @property
    def action_dim(self) -> int:
        return len(self.joints)

    def rule(self, action: Tensor, pos: Tensor, last: Tensor) -> Tensor:
        return self._affine(action)

    def mirror(self) -> Mirror | None:
        pairs = list(zip(self._affine.scales, self._affine.offsets, strict=True))
        if 0 in self._affine.scales:
            return None
        is_absolute = self.target == "pos" and not self.measured
        targets = joint_mirror(self._robot, self.joints, about_default=is_absolute)
        return targets and targets.scaled([1 / s for s, _ in pairs], [-o / s for s, o in pairs])
