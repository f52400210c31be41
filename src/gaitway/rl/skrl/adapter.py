"""An env as skrl's `Wrapper`."""

from collections.abc import Iterator
from typing import Any

import torch
from gymnasium import spaces
from skrl.envs.wrappers.torch import Wrapper
from torch import Tensor

from gaitway.env import Env, Observations
from gaitway.rl.adapter import Adapter, Link


class SkrlVecEnvWrapper(Adapter, Wrapper):
    """Gives the `policy` group as observations and the `critic` group as states, both flat.

    skrl learns on `device`, which is the env's by default. Its stock agents bootstrap time-outs
    from the next episode, or not at all: use `ExactRunner`, `ExactPPO` or `ExactSAC`.
    """

    def __init__(self, env: Env, device: str | torch.device | None = None) -> None:
        self.link = Link(env, device)
        super().__init__(env)
        self._device = self.link.device
        self._spaces = dict(self.link.groups.items())
        self._states: Tensor | None = None
        self._ended: Tensor | None = None

    @property
    def observation_space(self) -> spaces.Space[Any]:
        return self._spaces["policy"]

    @property
    def state_space(self) -> spaces.Space[Any] | None:
        return self._spaces.get("critic")

    @property
    def action_space(self) -> spaces.Space[Any]:
        return self.link.action_space

    def reset(self) -> tuple[Tensor, dict[str, Any]]:
        """Rows that have all just ended are fresh already: skrl asks again when there is one."""
        link, ended, self._ended = self.link, self._ended, None
        is_fresh = link.next_seed is None and ended is not None and bool(ended.all())
        observations, self._states = self._flat(link.observations() if is_fresh else link.reset())
        return observations, {}

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, dict[str, Any]]:
        step = self.link.step(actions)
        self._ended, (observations, self._states) = step.ended, self._flat(step.obs)
        infos = step.extras.copy()
        infos["final_observations"], infos["final_states"] = self._flat(step.final_obs)
        names, lines = self.link.episode_lines(step)
        if names:
            infos["episode"] = _Episodes(names, torch.as_tensor(lines).cpu())
        terminated = step.ended.logical_xor(step.time_out)
        return (
            observations,
            step.reward.unsqueeze(1),
            terminated.unsqueeze(1),
            step.time_out.unsqueeze(1),
            infos,
        )

    def state(self) -> Tensor | None:
        return self._states

    def render(self, *args: Any, **kwargs: Any) -> Any:
        return self.env.render() if self.render_mode else None

    def _flat(self, obs: Observations) -> tuple[Tensor, Tensor | None]:
        copy = self.link.copy
        return copy(flat(obs["policy"])), copy(flat(obs["critic"])) if "critic" in obs else None


def flat(group: Any) -> Tensor:
    """`group` in the layout that skrl's models undo: one row, with keys in sorted order."""
    if isinstance(group, dict):
        return torch.cat([flat(group[key]) for key in sorted(group)], 1)
    return group if group.dim() == 2 else group.reshape(len(group), -1)


class _Episodes(dict[str, Tensor]):
    """Each term's mean over the episodes of a step.

    skrl logs the plain mean of the single numbers that `items` gives it. So that every episode
    counts alike, `items` gives each episode's own.
    """

    def __init__(self, names: list[str], lines: Tensor) -> None:
        self._each = lines
        super().__init__(zip(names, lines.mean(1).unbind(), strict=True))

    def items(self) -> Iterator[tuple[str, Tensor]]:  # type: ignore[override]
        for name, values in zip(self, self._each, strict=True):
            for value in values.unbind():
                yield name, value
