"""Gymnasium's vector envs, in all three autoreset modes, and EnvPool's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, Literal

import gymnasium
import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from torch import Tensor

from gaitway.env import Observations
from gaitway.env.tree import pair_up, tree_map
from gaitway.errors import InputError
from gaitway.sources.base import Advance, Registered, SourceEnv
from gaitway.sources.settings import keywords, require_known, trying

_NO_LIMIT = 2**31 - 1


class GymEnv(SourceEnv):
    """A vector env. Its observation is the `policy` group.

    One that resets in the step after an end must honour a `reset_mask`, and is reset at once, so
    no learner sees a step that does nothing.
    """

    def __init__(
        self, env: Any, seed: int | None = None, clip_actions: float | None = None
    ) -> None:
        self.inner, self.num_envs, self.device = env, env.num_envs, torch.device("cpu")
        bare = env.unwrapped
        has_copies = isinstance(bare, SyncVectorEnv | AsyncVectorEnv)
        self.can_reset_alike = has_copies
        limit, dt = getattr(bare.spec, "max_episode_steps", None), None
        if has_copies:  # `TimeLimit` has the first, and MuJoCo's envs the second
            limit, dt = (
                max(bare.get_attr(name)) if all(bare.call("has_wrapper_attr", name)) else None
                for name in ("_max_episode_steps", "dt")
            )
        self.max_episode_length, self.step_dt = limit or _NO_LIMIT, float(dt or 1)
        mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._resets_itself = mode == AutoresetMode.SAME_STEP
        self._draws = np.random.default_rng(seed)
        if not self._resets_itself:
            self._require_masked_resets(mode)
        observations = {"policy": env.single_observation_space}
        self.open(observations, env.single_action_space, seed=seed, clip_actions=clip_actions)

    def _require_masked_resets(self, mode: AutoresetMode) -> None:
        """Tried, since an env that ignores the mask would silently restart all its episodes."""
        env, first = self.inner, torch.arange(self.num_envs) == 0
        if self.num_envs == 1:
            return
        env.reset()
        before, _, terminated, truncated, _ = env.step(env.action_space.sample())
        before = tree_map(Tensor.clone, _tensors(before))
        others = ~(first | torch.as_tensor(terminated) | torch.as_tensor(truncated))
        try:
            pairs = pair_up(before, self.restart(~others, None))
            reason = "" if all(torch.equal(a[others], b[others]) for a, b in pairs) else "ignores"
        except Exception as error:  # wrappers refuse with errors of every kind
            reason = f"refuses ({error!r})"
        if reason:
            raise InputError(
                f"{env} has the autoreset mode {mode.value}, and {reason} a reset_mask. Make it "
                'with vectorization_mode="sync" or "async", and without observation wrappers'
            )

    def advance(self, action: Tensor) -> Advance:
        obs, reward, terminated, truncated, info = self.inner.step(action.numpy().copy())
        final = _tensors(obs)
        terminated, truncated = (torch.as_tensor(x).bool() for x in (terminated, truncated))
        if self._resets_itself:
            self._first, self._ended = final, terminated | truncated
            if self._ended.any():
                final = self._with_finals(tree_map(Tensor.clone, final), info)
        return Advance(final, torch.as_tensor(reward), terminated, truncated)

    def _with_finals(self, seen: Observations, info: Mapping[str, Any]) -> Observations:
        for row in self._ended.nonzero()[:, 0].tolist():
            if "final_obs" not in info or not info["_final_obs"][row]:
                raise InputError(f'{self.inner} ended env {row} with no info["final_obs"]')
            for kept, last in pair_up(seen, _tensors(info["final_obs"][row])):
                kept[row] = last
        return seen

    def after_ends(self, ended: Tensor) -> Observations:
        if not self._resets_itself:
            return self.restart(ended, None)
        left = ended & ~self._ended  # ended by a change to `episode_length_buf`
        return self.restart(left, None) if left.any() else self._first

    def restart(self, mask: Tensor | None, seed: int | None) -> Observations:
        options = None if mask is None or mask.all() else {"reset_mask": mask.numpy().copy()}
        if seed is not None:
            self._draws = np.random.default_rng(seed)
        return _tensors(self.inner.reset(seed=seed, options=options)[0])

    def reset_alike(self, source: Tensor) -> None:
        """Copies that are reset from one seed start alike, and have the same luck."""
        seeds = self._draws.integers(2**31, size=self.num_envs)[source.numpy()]
        self.begin_with(_tensors(self.inner.reset(seed=seeds.tolist())[0]))


class PoolEnv(SourceEnv):
    """EnvPool's, in its synchronous mode. It takes a seed only when it is made."""

    def __init__(self, env: Any, clip_actions: float | None = None) -> None:
        config = env.config
        if config["batch_size"] not in (0, config["num_envs"]):
            raise InputError("an EnvPool whose batch_size is below its num_envs is not in step")
        self.inner, self.num_envs, self.device = env, config["num_envs"], torch.device("cpu")
        self.max_episode_length = min(config["max_episode_steps"], _NO_LIMIT)
        self.step_dt = 1.0
        observations = {"policy": env.observation_space}
        self.open(observations, env.action_space, seed=None, clip_actions=clip_actions)

    def advance(self, action: Tensor) -> Advance:
        obs, *outcome, _ = self.inner.step(action.numpy())
        self._last, (reward, terminated, truncated) = _tensors(obs), map(torch.as_tensor, outcome)
        return Advance(self._last, reward, terminated, truncated)

    def restart(self, mask: Tensor | None, seed: int | None) -> Observations:
        if mask is None:
            self._last = _tensors(self.inner.reset()[0])
            return self._last
        rows = mask.nonzero()[:, 0]
        first = tree_map(Tensor.clone, self._last)
        for kept, new in pair_up(first, _tensors(self.inner.reset(rows.int().numpy())[0])):
            kept[rows] = new
        return first

    @property
    def unwrapped(self) -> Any:
        return self.inner


def _tensors(obs: Any) -> Observations:
    def convert(part: Any) -> Any:
        if isinstance(part, Mapping | tuple):
            named = part.items() if isinstance(part, Mapping) else enumerate(part)
            return {str(key): convert(value) for key, value in named}
        return torch.as_tensor(part)

    return {"policy": convert(obs)}


def wrap(env: Any) -> SourceEnv:
    if type(env).__module__.startswith("envpool") or hasattr(env, "all_env_ids"):
        return PoolEnv(env)
    if not hasattr(env, "single_action_space"):
        raise InputError(f"{env} is a single env. Batch it with gymnasium.make_vec")
    return GymEnv(env)


def make(
    num_envs: int,
    device: str | torch.device,
    seed: int,
    *,
    id: str,
    env: dict[str, Any] | None = None,
    vectorization: Literal["sync", "async", "envpool"] = "sync",
    clip_actions: float | None = None,
) -> SourceEnv:
    """`env` has the keywords of the env's constructor, and `max_episode_steps`."""
    if torch.device(device).type != "cpu":
        raise InputError(f"Gymnasium's envs run on the CPU, and not on {device}")
    # A copy's seed is this plus its row, so runs with nearby seeds would otherwise share episodes.
    seed, settings = int(np.random.default_rng(seed).integers(2**30)), keywords(env or {})
    made: SourceEnv
    with trying(id, env), _installed():
        if vectorization == "envpool":
            made = PoolEnv(_pool(id, num_envs, seed, settings), clip_actions)
        else:
            _spec(id)
            options = {"autoreset_mode": AutoresetMode.DISABLED}
            vector = gymnasium.make_vec(id, num_envs, vectorization, options, **settings)
            made = GymEnv(vector, seed, clip_actions)
    if made.max_episode_length == _NO_LIMIT:
        made.close()
        raise InputError(f"env.max_episode_steps: {id} has no time limit, so give one")
    return made


@contextmanager
def _installed() -> Iterator[None]:
    try:
        yield
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(str(error)) from None


def _pool(id: str, num_envs: int, seed: int, settings: dict[str, Any]) -> Any:
    if find_spec("envpool") is None:
        raise InputError("vectorization: envpool is not installed. Run: pip install envpool")
    import envpool

    require_known(id, envpool.list_all_envs(), "EnvPool")
    return envpool.make_gymnasium(id, num_envs=num_envs, seed=seed, **settings)


def _spec(id: str) -> EnvSpec:
    """An id without a version means the latest, as it does to `gymnasium.make`."""
    try:
        namespace, name, version = parse_env_id(id)
        version = find_highest_version(namespace, name) if version is None else version
        return gymnasium.spec(get_env_id(namespace, name, version))
    except gymnasium.error.Error as error:
        raise InputError(f"cannot make {id}: {error}") from None


def registered(id: str, library: str, algo: str, **settings: Any) -> Registered:
    if settings["vectorization"] == "envpool" and id not in gymnasium.registry:
        return Registered()
    return Registered(least_return=_spec(id).reward_threshold)
