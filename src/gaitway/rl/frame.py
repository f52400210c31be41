"""What lies between an env and any learner's networks: flattening, and mirroring."""

import copy
from typing import Self

import torch
from torch import Tensor

from gaitway.config.agent import Convolutions
from gaitway.env import Env, Mirror, Observations, Symmetry
from gaitway.errors import InputError
from gaitway.rl.layout import ActionLayout
from gaitway.rl.pixels import Pixels, layout_of


class Frame:
    """Turns observations into the networks' inputs, and their output into the env's action.

    With a symmetry, the networks see and act on one side only: rows on the other are flagged, and
    mirrored on the way in and on the way out, so the policy is symmetric by construction.
    """

    def __init__(self, env: Env, symmetry: Symmetry | None, cnn: Convolutions = ()) -> None:
        groups = env.single_observation_space
        self.critic_group = "critic" if "critic" in groups.spaces else "policy"
        self.policy, self.critic = (
            layout_of(groups[name], f"observations.{name}", cnn)
            for name in ("policy", self.critic_group)
        )
        self.layouts = {"policy": self.policy, self.critic_group: self.critic}
        self.with_images = {k: x for k, x in self.layouts.items() if isinstance(x, Pixels)}
        self.actions = ActionLayout(env.single_action_space)
        self.device = torch.device("cpu")
        self._side, self._mirrors = None, {}
        if symmetry:
            if self.actions.choices:
                raise InputError("a symmetry needs continuous actions. Set agent.symmetry=false")
            if self.with_images:
                raise InputError("a symmetry cannot mirror images. Set agent.symmetry=false")
            self._side = slice(symmetry.side, symmetry.side + 1)
            mirrors = {"actor": symmetry.observations["policy"], "action": symmetry.action}
            mirrors["critic"] = symmetry.observations[self.critic_group]
            self._mirrors = {name: _as_tensors(mirror) for name, mirror in mirrors.items()}

    @classmethod
    def of(cls, env: Env, symmetric: bool, cnn: Convolutions = ()) -> Self:
        try:
            symmetry = env.symmetry() if symmetric and hasattr(env, "symmetry") else None
        except InputError as error:
            raise InputError(f"{error}, or set agent.symmetry=false") from None
        return cls(env, symmetry, cnn)

    def on(self, device: torch.device) -> Self:
        """A copy that gives its tensors on `device`."""
        moved = copy.copy(self)
        moved.device = device
        moved._mirrors = {k: [x.to(device) for x in parts] for k, parts in self._mirrors.items()}
        return moved

    @property
    def has_critic(self) -> bool:
        return self.critic_group == "critic"

    @property
    def read_for_critic(self) -> set[str]:
        """The groups that `for_critic` needs."""
        return {self.critic_group} if self._side is None else set(self.layouts)

    def for_actor(self, obs: Observations) -> tuple[Tensor, Tensor | None]:
        """The actor's input, and the flagged rows as a column."""
        return self.one_sided(self.policy(obs["policy"]).to(self.device))

    def one_sided(self, seen: Tensor) -> tuple[Tensor, Tensor | None]:
        """`for_actor`, from the `policy` group as rows on the device."""
        flagged = None if self._side is None else seen[:, self._side] < 0
        return self._reflect("actor", seen, flagged), flagged

    def for_critic(self, obs: Observations) -> Tensor:
        seen, flagged = self.critic(obs[self.critic_group]).to(self.device), None
        if self._side is not None:
            flagged = self.policy(obs["policy"])[:, self._side].to(self.device) < 0
        return self._reflect("critic", seen, flagged)

    def for_env(self, action: Tensor, flagged: Tensor | None) -> Tensor:
        return self.actions.shaped(self.both_sided(action, flagged))

    def both_sided(self, action: Tensor, flagged: Tensor | None) -> Tensor:
        """`for_env`, as rows."""
        return self._reflect("action", action, flagged)

    def _reflect(self, name: str, values: Tensor, flagged: Tensor | None) -> Tensor:
        if flagged is None:
            return values
        source, sign, offset = self._mirrors[name]
        return torch.where(flagged, values.index_select(1, source) * sign + offset, values)


def _as_tensors(mirror: Mirror) -> list[Tensor]:
    floats = (torch.tensor(part, dtype=torch.float32) for part in (mirror.sign, mirror.offset))
    return [torch.tensor(mirror.source), *floats]
