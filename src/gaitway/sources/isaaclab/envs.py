"""Isaac Lab's RL envs, with final observations captured just before each reset.

Its own `compute_final_obs` leaves the last frame out of a history, and disturbs the other envs.
"""

import sys
from abc import abstractmethod
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import torch
from torch import Tensor

from gaitway.env import MultiAgentEnv, Observations, Step
from gaitway.env.parts import Parts, joint_space
from gaitway.env.tree import pair_up, space_of, tree_map
from gaitway.errors import GaitwayError, InputError
from gaitway.sources.base import Advance, Groups, own_space, with_policy
from gaitway.sources.isaaclab.undo import undone
from gaitway.sources.managed import ManagedEnv


class IsaacEnv(ManagedEnv):
    is_exclusive = True
    given: Any
    """What was wrapped. A converted env closes the one inside it when it is dropped."""
    on_close: Callable[[], None] | None = None

    def __init__(
        self,
        env: Any,
        seed: int | None = None,
        groups: Groups | None = None,
        clip_actions: float | None = None,
    ) -> None:
        super().__init__(env)
        self._bare = bare = self.unwrapped
        bare.cfg.compute_final_obs = False
        actions = self.prepare()
        with torch.inference_mode():  # looked at, since Isaac Lab declares every group as floats
            theirs = space_of(self.restart(None, None)).spaces
        self.open(
            theirs,
            actions,
            seed=seed,
            groups=groups or with_policy(list(theirs)),
            clip_actions=clip_actions,
            lengths=bare.episode_length_buf,
        )

    def prepare(self) -> Any:
        """Get ready for a first reset. Returns the action space."""
        return self._bare.single_action_space

    @abstractmethod
    def capture(self) -> Observations:
        """A copy of what every env would show if none were reset. Nothing may change."""

    def simulate(self, action: Tensor) -> Advance:
        """Isaac Lab's step. Its observation is that after the resets."""
        return Advance(*self.inner.step(action)[:4])

    def hooked(self, action: Tensor, before_reset: Callable[[Any], object]) -> Advance:
        """`simulate`, calling `before_reset` with the rows of each reset that the env begins."""
        attributes, reset = self._bare.__dict__, self._bare._reset_idx
        own = attributes.get("_reset_idx")

        def hook(*args: Any, **kwargs: Any) -> Any:
            before_reset(args[0] if args else kwargs.get("env_ids"))
            return reset(*args, **kwargs)

        attributes["_reset_idx"] = hook
        try:
            return self.simulate(action)
        finally:
            del attributes["_reset_idx"]
            if own is not None:
                attributes["_reset_idx"] = own

    def advance(self, action: Tensor) -> Advance:
        captures = []
        step = self.hooked(action, lambda rows: captures.append((rows, self.capture())))
        self._first, self._captured = step.final_obs, None
        if not captures:
            return step
        final, self._captured = (
            tree_map(Tensor.clone, self._first),
            torch.zeros_like(step.truncated),
        )
        for rows, captured in captures:
            self._captured[rows] = True
            for kept, last in pair_up(final, captured):
                kept[rows] = last[rows]
        return step._replace(final_obs=final)

    def after_ends(self, ended: Tensor) -> Observations:
        missing = ended if self._captured is None else ended & ~self._captured
        if missing.any():  # Isaac Lab's step has waited for the device already
            raise GaitwayError(
                f"{type(self._bare).__name__} ended env {int(missing.nonzero()[0])} without "
                "calling _reset_idx, so its final observation could not be captured"
            )
        self.note_log({} if self._captured is None else self._bare.extras.get("log", {}))
        return self._first

    def restart(self, mask: Tensor | None, seed: int | None) -> Observations:
        with redirect_stdout(sys.stderr):
            if mask is None:
                return self.reset_all(seed and seed % 2**32)
            if seed is not None:
                self._bare.seed(seed % 2**32)
            return self.reset_rows(mask)

    def reset_all(self, seed: int | None) -> Observations:
        return self.inner.reset(seed=seed)[0]

    def reset_rows(self, mask: Tensor) -> Observations:
        bare = self._bare
        bare._reset_idx(mask.nonzero()[:, 0].int())
        bare.scene.write_data_to_sim()
        bare.sim.forward()
        return self.capture()

    def shut_down(self) -> None:
        with redirect_stdout(sys.stderr):
            super().shut_down()
            if self.on_close:
                self.on_close()


class ManagerEnv(IsaacEnv):
    @property
    def can_reset_alike(self) -> bool:  # type: ignore[override]
        """The scene's state can be copied, and a command's cannot."""
        return not self._bare.command_manager.active_terms

    def stateful(self) -> list[Any]:
        manager = self._bare.observation_manager
        terms = (cfg.func for cfgs in manager._group_obs_class_term_cfgs.values() for cfg in cfgs)
        return [
            manager._group_obs_term_history_buffer,
            getattr(manager, "_group_obs_term_delay_buffer", {}),
            *manager._group_obs_class_instances,
            *terms,
        ]

    def capture(self) -> Observations:
        manager = self._bare.observation_manager
        shown = manager._obs_buffer
        with undone(self.stateful(), self.device):
            captured = tree_map(Tensor.clone, manager.compute(update_history=True))
        manager._obs_buffer = shown
        return captured

    def reset_rows(self, mask: Tensor) -> Observations:
        return self._bare.reset(env_ids=mask.nonzero()[:, 0].int())[0]

    def reset_alike(self, source: Tensor) -> None:
        self.reset()
        bare, source = self._bare, source.to(self.device)
        with torch.inference_mode():
            state = tree_map(lambda x: x[source], bare.scene.get_state(is_relative=True))
            first = bare.reset_to(state, None, is_relative=True)[0]
        self.begin_with(first)


class DirectTaskEnv(IsaacEnv):
    def capture(self) -> Observations:
        with undone([self._bare], self.device):
            return tree_map(Tensor.clone, self._bare._compute_observations())


@MultiAgentEnv.register
class AgentsEnv(IsaacEnv):
    """In the single-agent form of a `MultiAgentEnv`: side by side, with the state as `critic`."""

    def prepare(self) -> Any:
        bare = self._bare
        self.possible_agents = agents = list(bare.possible_agents)
        seen, given = (
            {agent: own_space(theirs[agent]) for agent in agents}
            for theirs in (bare.observation_spaces, bare.action_spaces)
        )
        for agent, space in seen.items():
            if space.shape is None:
                raise InputError(f"observations.{agent}: must be one tensor, not {space}")
        self.observation_layout = Parts("observations", seen)
        self.action_layout = Parts("actions", given)
        return joint_space(given)

    def _joined(self, by_agent: dict[str, Tensor]) -> Observations:
        joint = self.observation_layout.join(by_agent, self.num_envs, self.device).float()
        state = self._bare.cfg.state_space
        if not state or (isinstance(state, int) and state < 0):  # none, or the same as `joint`
            return {"policy": joint}
        return {"policy": joint, "critic": self._bare.state().clone()}

    def capture(self) -> Observations:
        with undone([self._bare], self.device):
            return self._joined(self._bare._compute_observations())

    def simulate(self, action: Tensor) -> Advance:
        layout = self.action_layout
        actions = layout.split(action) if self.action_bounds else layout.columns(action)
        obs, self._rewards, *flags, _ = self.inner.step(actions)
        terminated, truncated = (torch.stack(list(flag.values())).all(0) for flag in flags)
        reward = torch.stack([x.reshape(-1) for x in self._rewards.values()]).sum(0)
        return Advance(self._joined(obs), reward, terminated, truncated)

    def step(self, action: Tensor) -> Step:
        step = super().step(action)
        step[4]["agent_rewards"] = {k: x.reshape(-1).clone() for k, x in self._rewards.items()}
        return step

    def reset_all(self, seed: int | None) -> Observations:
        return self._joined(super().reset_all(seed))


def wrap(env: Any, seed: int | None = None, **settings: Any) -> IsaacEnv:
    from gaitway.sources.isaaclab import warp

    kinds: dict[str, Callable[..., IsaacEnv]] = {
        "ManagerBasedRLEnvWarp": warp.WarpManagerEnv,
        "DirectRLEnvWarp": warp.WarpDirectEnv,
        "ManagerBasedRLEnv": ManagerEnv,
        "DirectMARLEnv": AgentsEnv,
        "DirectRLEnv": DirectTaskEnv,
    }
    given, bare = env, getattr(env, "unwrapped", env)
    if hasattr(bare, "_state_as_observation"):  # from `multi_agent_to_single_agent`
        env = bare = _unconverted(bare, settings)
    for kind in type(bare).__mro__:
        if kind.__name__ in kinds:
            wrapped = kinds[kind.__name__](env, seed, **settings)
            wrapped.given = given
            return wrapped
    raise InputError(
        f"a {type(bare).__name__} is no RL env: it has no rewards or episodes. "
        "Use a ManagerBasedRLEnv, a DirectRLEnv or a DirectMARLEnv"
    )


def _unconverted(converted: Any, settings: dict[str, Any]) -> Any:
    state = converted.env.cfg.state_space
    if converted._state_as_observation and not (isinstance(state, int) and state < 0):
        settings["groups"] = {"policy": ["critic"]}
    return converted.env
