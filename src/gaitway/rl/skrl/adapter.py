"""An env as skrl's `Wrapper` or, if it has several agents, as its `MultiAgentEnvWrapper`."""

from collections.abc import Iterator
from typing import Any

import torch
from gymnasium import spaces
from skrl.envs.wrappers.torch import MultiAgentEnvWrapper, Wrapper
from torch import Tensor

from gaitway.env import Env, MultiAgentEnv, Observations, PerAgentEnv
from gaitway.env.per_agent import ByAgent
from gaitway.errors import InputError
from gaitway.rl.adapter import Adapter, Link
from gaitway.rl.layout import ActionLayout

_Device = str | torch.device | None


class SkrlVecEnvWrapper(Adapter, Wrapper):
    """Gives the `policy` group as observations and the `critic` group as states, both flat.

    skrl learns on `device`, which is the env's by default. Its stock agents bootstrap time-outs
    from the next episode, or not at all: use `ExactRunner`, `ExactPPO` or `ExactSAC`.

    A multi-agent env gives a `SkrlMultiAgentWrapper` instead, unless `single_agent` is set.
    """

    def __new__(cls, env: Any, *args: Any, single_agent: bool = False, **kwargs: Any) -> Any:
        if hasattr(getattr(env, "unwrapped", env), "possible_agents") and not single_agent:
            return SkrlMultiAgentWrapper(env, _device_in(*args, **kwargs))
        return super().__new__(cls)

    def __init__(
        self,
        env: Env,
        device: _Device = None,
        *,
        single_agent: bool = False,
        ml_framework: str = "torch",
        wrapper: str | None = None,
    ) -> None:
        """`ml_framework` and `wrapper` are as Isaac Lab's scripts give them."""
        env = env.env if isinstance(env, PerAgentEnv) else env
        self.link = Link(env, _device_in(device, ml_framework=ml_framework))
        super().__init__(self.link.env)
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
        return self.show(link.observations() if is_fresh else link.reset()), {}

    def show(self, obs: Observations) -> Tensor:
        """The flat observations of `obs`, whose states `state` gives from now on."""
        observations, self._states = self._flat(obs)
        return observations

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, dict[str, Any]]:
        step = self.link.step(actions)
        self._ended, observations = step.ended, self.show(step.obs)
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


class SkrlMultiAgentWrapper(Adapter, MultiAgentEnvWrapper):
    """The single-agent wrapper's steps, parted by agent. Every agent is given the global state.

    For exact time-outs, use `ExactRunner`, `ExactIPPO` or `ExactMAPPO`.
    """

    def __init__(self, env: MultiAgentEnv | PerAgentEnv, device: _Device = None) -> None:
        view = env if isinstance(env, PerAgentEnv) else PerAgentEnv(env)
        self.joint = SkrlVecEnvWrapper(view.env, device, single_agent=True)
        self.link = self.joint.link
        self._seen, self._given = view.env.observation_layout, view.env.action_layout
        super().__init__(view)
        self._device = self.link.device
        self._states: ByAgent = self._each(None)

    @property
    def action_spaces(self) -> dict[str, spaces.Space[Any]]:
        """Flat, and with discrete actions as indices from zero."""
        return {
            agent: spaces.Discrete(x.n) if isinstance(x, spaces.Discrete) else ActionLayout(x).space
            for agent, x in self._given.spaces.items()
        }

    def reset(self) -> tuple[ByAgent, dict[str, Any]]:
        observations, infos = self.joint.reset()
        return self._by_agent(observations), infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, dict[str, Any]]:
        action = self._given.join(actions, self.link.num_envs, self.device)
        observations, _, terminated, truncated, infos = self.joint.step(action)
        infos["final_states"] = self._each(infos["final_states"], infos["final_observations"])
        infos["final_observations"] = self._seen.columns(infos["final_observations"])
        rewards = {k: x.unsqueeze(1) for k, x in self.link.copy(infos["agent_rewards"]).items()}
        flags = self._each(terminated), self._each(truncated)
        return self._by_agent(observations), rewards, *flags, infos

    def state(self) -> ByAgent:
        return self._states

    def render(self, *args: Any, **kwargs: Any) -> Any:
        return self.joint.render()

    def _by_agent(self, observations: Tensor) -> ByAgent:
        self._states = self._each(self.joint.state(), observations)
        return self._seen.columns(observations)

    def _each(self, shared: Tensor | None, otherwise: Any = None) -> ByAgent:
        return dict.fromkeys(self.possible_agents, otherwise if shared is None else shared)


def _device_in(device: _Device = None, ml_framework: str = "torch", wrapper: Any = None) -> _Device:
    """Isaac Lab's wrapper has the framework in the place of the device."""
    if device == "torch":
        return None
    if not ml_framework.startswith("torch"):
        raise InputError(f'ml_framework: only "torch" is supported, and not "{ml_framework}"')
    return device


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
