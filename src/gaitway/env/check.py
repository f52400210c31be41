"""`check_env`: the contract, tested by behaviour on any env."""

from collections.abc import Callable
from typing import Any

import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch import Tensor

from gaitway.env.contract import Env, Step
from gaitway.env.tree import leaves, tree_map
from gaitway.errors import ContractError

_ATTRIBUTES = (
    "num_envs",
    "device",
    "step_dt",
    "max_episode_length",
    "episode_length_buf",
    "is_finite_horizon",
    "single_observation_space",
    "single_action_space",
    "unwrapped",
    "step",
    "reset",
    "get_observations",
    "close",
)


def check_env(env: Env, *, steps: int = 12) -> list[int]:
    """Raise `ContractError`, naming the guarantee, if `env` breaks one. Returns those it tested.

    Guarantees 6 to 10 are tested by replaying from a saved state, so they need `state_dict`; 8
    also needs two envs. An env that can save its state is left as it was found.
    """
    missing = [name for name in _ATTRIBUTES if not hasattr(env, name)]
    if missing:
        raise ContractError(f"{type(env).__name__} is not an Env: it lacks {', '.join(missing)}")
    try:
        found = env.state_dict()
    except (AttributeError, NotImplementedError):
        found = None
    try:
        return _Checker(env, steps).run(replays=found is not None)
    finally:
        if found is not None:
            env.load_state_dict(found)


def _require(holds: Any, guarantee: int, fault: str) -> None:
    if not holds:
        raise ContractError(f"guarantee {guarantee}: {fault}")


def _record(step: Step) -> dict[str, Any]:
    obs, reward, terminated, truncated, extras = step
    _require("final_obs" in extras, 2, 'extras has no "final_obs"')
    return {
        "obs": obs,
        "reward": reward,
        "terminated": terminated,
        "truncated": truncated,
        "final_obs": extras["final_obs"],
    }


def _difference(first: Any, second: Any, rows: Any = slice(None)) -> str:
    """The path of the first tensor whose `rows` differ, or "" if none does."""
    others = dict(leaves(second))
    for path, value in leaves(first):
        if path not in others or not torch.equal(value[rows], others[path][rows]):
            return path
    return ""


class _Checker:
    def __init__(self, env: Env, steps: int) -> None:
        self.env = env
        space = batch_space(env.single_action_space, env.num_envs)
        space.seed(0)
        self.actions, self.other_actions = (
            [torch.as_tensor(space.sample(), device=env.device) for _ in range(steps)]
            for _ in range(2)
        )
        self.rest = slice(1, None)

    def run(self, replays: bool) -> list[int]:
        self.env.reset(seed=0)
        self.steps_are_sound()
        self.time_limit_is_exact()
        tested = [1, 2, 3, 4, 5]
        if replays:
            self.start = self.env.state_dict()
            self.reference = self.play(self.actions)
            self.state_resumes()
            self.reading_changes_nothing()
            self.reset_leaves_nothing()
            self.final_observation_is_true()
            tested += [6, 7, 10]
            if self.env.num_envs > 1:
                self.rows_are_independent()
                tested.append(8)
            if self.actions[0].is_floating_point():
                self.divergence_is_contained()
                tested.append(9)
        return sorted(tested)

    def play(
        self, actions: list[Tensor], before: Callable[[], Any] = lambda: None
    ) -> dict[str, Any]:
        record = {}
        for index, action in enumerate(actions):
            before()
            record[f"step {index + 1}"] = tree_map(Tensor.clone, _record(self.env.step(action)))
        return record

    def replay(
        self, actions: list[Tensor], before: Callable[[], Any] = lambda: None
    ) -> dict[str, Any]:
        self.env.load_state_dict(self.start)
        return self.play(actions, before)

    def sound_step(self, action: Tensor) -> dict[str, Any]:
        """One step, with everything checked that one step can show."""
        env = self.env
        step = _record(env.step(action))
        for name in "obs", "final_obs":
            self.fits_space(step[name], env.single_observation_space, name)
        for name in "terminated", "truncated":
            flag = step[name]
            _require(
                isinstance(flag, Tensor) and flag.dtype == torch.bool and flag.dim() == 1,
                3,
                f"{name} is not one boolean per env",
            )
        for path, value in leaves(step):
            _require(len(value) == env.num_envs, 1, f"{path} has not one row per env")
            _require(value.isfinite().all(), 9, f"{path} is not finite")
        ended = step["terminated"] | step["truncated"]
        _require(not (step["terminated"] & step["truncated"]).any(), 3, "a row has both flags")
        _require(not env.episode_length_buf[ended].any(), 1, "an ended row was not reset")
        path = _difference(step["obs"], step["final_obs"], ~ended)
        _require(not path, 2, f"final_obs.{path} differs from obs in a row that did not end")
        path = _difference(step["obs"], env.get_observations())
        _require(not path, 6, f"get_observations() differs in {path} from what the step returned")
        return step

    def fits_space(self, value: Any, space: spaces.Space[Any], path: str) -> None:
        if isinstance(space, spaces.Dict):
            _require(set(value) == set(space), 1, f"{path} has not the keys of its space")
            for key in space:
                self.fits_space(value[key], space[key], f"{path}.{key}")
        else:
            _require(value.shape[1:] == space.shape, 1, f"{path} has not the shape of its space")

    def steps_are_sound(self) -> None:
        kept, copies = {}, {}
        for index, action in enumerate(self.actions):
            kept[index] = self.sound_step(action)
            copies[index] = tree_map(Tensor.clone, kept[index])
        self.env.reset()
        for index in kept:
            path = _difference(kept[index], copies[index])
            _require(not path, 5, f"the {path} that step {index + 1} returned changed afterwards")

    def time_limit_is_exact(self) -> None:
        env = self.env
        left = min(2, env.max_episode_length)
        env.episode_length_buf[:] = env.max_episode_length - left
        running = torch.ones(env.num_envs, dtype=torch.bool, device=env.device)
        if left == 2:
            step = self.sound_step(self.actions[0])
            _require(not step["truncated"].any(), 4, "an episode was truncated a step early")
            running = ~step["terminated"]
        before = env.get_observations()
        step = self.sound_step(self.actions[0])
        ended = step["terminated"] | step["truncated"]
        _require(ended[running].all(), 4, "an episode ran past its limit")
        is_changing = _difference(before, step["final_obs"], running)
        is_lost = is_changing and not _difference(step["obs"], step["final_obs"], running)
        _require(not is_lost, 2, "final_obs is the first observation of the next episode")
        _require(
            not (env.is_finite_horizon and step["truncated"].any()),
            3,
            "the time limit of a finite-horizon task was reported as truncated",
        )

    def state_resumes(self) -> None:
        path = _difference(self.reference, self.replay(self.actions))
        _require(not path, 10, f"after load_state_dict, {path} differs")
        self.env.copy_rows([0] * self.env.num_envs)
        step = _record(self.env.step(self.actions[0][:1].expand_as(self.actions[0]).clone()))
        for path, value in leaves({key: step[key] for key in ("final_obs", "reward")}):
            # Vector instructions may round the last few rows of a batch differently.
            same = torch.allclose(value.double(), value[:1].double(), rtol=1e-4, atol=1e-5)
            _require(same, 10, f"rows copied from one row differ in {path} a step later")

    def reading_changes_nothing(self) -> None:
        path = _difference(self.reference, self.replay(self.actions, self.env.get_observations))
        _require(not path, 6, f"with extra reads, {path} differs")

    def reset_leaves_nothing(self) -> None:
        records = []
        for past in self.actions, self.other_actions:
            self.replay(past)
            first = tree_map(Tensor.clone, self.env.reset(seed=1)[0])
            records.append({"the first observation": first} | self.play(self.actions))
        path = _difference(*records)
        _require(not path, 7, f"{path} depends on the episode before the reset")

    def final_observation_is_true(self) -> None:
        """The twin does not end because its limit is later, or because its episode is younger."""
        env = self.env
        limit = env.max_episode_length

        def step_from(age: int, twin_limit: int) -> dict[str, Any]:
            env.load_state_dict(self.start)
            env.episode_length_buf[:] = age
            env.max_episode_length = twin_limit
            try:
                return self.play(self.actions[:1])["step 1"]
            finally:
                env.max_episode_length = limit

        final = step_from(limit - 1, limit)["final_obs"]
        twins = step_from(limit - 1, limit + 1), step_from(0, limit)
        paths = [
            _difference(final, twin["obs"], ~(twin["terminated"] | twin["truncated"]))
            for twin in twins
        ]
        _require(not all(paths), 2, f"final_obs.{paths[0]} is not what the row showed as it ended")

    def rows_are_independent(self) -> None:
        pairs = zip(self.other_actions, self.actions, strict=True)
        actions = [torch.cat([other[:1], action[1:]]) for other, action in pairs]
        disturbed = self.replay(actions, lambda: self.env.reset(env_ids=[0]))
        path = _difference(self.reference, disturbed, self.rest)
        _require(not path, 8, f"what env 0 does changes {path} of other envs")

    def divergence_is_contained(self) -> None:
        poisoned = self.actions[0].clone()
        poisoned[0] = torch.nan
        record = self.replay([poisoned, *self.actions[1:]])
        _require(record["step 1"]["terminated"][0], 9, "a NaN action did not end its row")
        for path, value in leaves(record):
            _require(value.isfinite().all(), 9, f"after a NaN action, {path} is not finite")
        path = _difference(self.reference, record, self.rest)
        _require(not path, 9, f"a NaN action in env 0 changed {path} of other envs")
