"""What all five adapters promise."""

import copy
import math
from collections import namedtuple

import numpy as np
import pytest
import torch
from gymnasium import spaces
from probes import OUTSIDE, UNBOUNDED, Careless
from samples import Counter, flat

import gaitway
from gaitway import InputError
from gaitway.rl.rl_games import RlGamesVecEnvWrapper
from gaitway.rl.rsl_rl import RslRlVecEnvWrapper
from gaitway.rl.sb3 import Sb3VecEnvWrapper
from gaitway.rl.skrl import SkrlVecEnvWrapper
from gaitway.rl.torchrl import TorchRLWrapper

ADAPTERS = {
    "rsl_rl": RslRlVecEnvWrapper,
    "rl_games": lambda env, clip_actions=math.inf: RlGamesVecEnvWrapper(
        env, "cpu", 99, clip_actions
    ),
    "sb3": lambda env: Sb3VecEnvWrapper(env, groups=("policy", "critic")),
    "skrl": SkrlVecEnvWrapper,
    "torchrl": TorchRLWrapper,
}
Seen = namedtuple("Seen", "obs critic final final_critic reward ended time_out")

pytestmark = pytest.mark.parametrize("library", OUTSIDE)


def steps(library, adapter, action=0.0):
    """What the library is given at each step, uncopied."""
    carried = adapter.reset()
    action = torch.full((adapter.link.num_envs, 1), action)
    while True:
        if library == "torchrl":
            given, carried = adapter.step_and_maybe_reset(carried.set("action", action))
            after = [
                given["next", key] for key in ("policy", "critic", "reward", "done", "truncated")
            ]
            yield Seen(carried["policy"], carried["critic"], *after)
        elif library == "skrl":
            obs, reward, terminated, truncated, infos = adapter.step(action)
            finals = infos["final_observations"], infos["final_states"]
            yield Seen(obs, adapter.state(), *finals, reward, terminated ^ truncated, truncated)
        elif library == "sb3":
            obs, reward, ended, infos = adapter.step(action.numpy())
            assert ["terminal_observation" in info for info in infos] == list(ended)
            finals = [info.get("terminal_observation") for info in infos]
            finals = [
                np.array([f[key] for f in finals]) if ended.all() else obs[key]
                for key in ("policy", "critic")
            ]
            time_out = np.array([info.get("TimeLimit.truncated", False) for info in infos])
            yield Seen(obs["policy"], obs["critic"], *finals, reward, ended, time_out)
        else:
            obs, reward, ended, extras = adapter.step(action)
            keys = ("policy", "critic") if library == "rsl_rl" else ("obs", "states")
            groups = [tree[key] for tree in (obs, extras["final_obs"]) for key in keys]
            yield Seen(*groups, reward, ended, extras["time_outs"])


def first_rows(library, env, count):
    """Each field's history in row 0, read only when all the steps are over."""
    stream = steps(library, ADAPTERS[library](env))
    kept = [next(stream) for _ in range(count)]
    return Seen(*([flat(x)[0] for x in column] for column in zip(*kept, strict=True)))


def test_the_final_observation_is_given_in_every_group(library):
    seen = first_rows(library, Counter(), 6)
    assert seen.obs == seen.critic == [1, 2, 3, 4, 0, 1]
    assert seen.final == seen.final_critic == seen.reward == [1, 2, 3, 4, 5, 1]
    assert seen.ended == seen.time_out == [0, 0, 0, 0, 1, 0]


def test_what_is_handed_out_is_a_copy(library):
    seen = first_rows(library, Careless(gift=5), 4)
    assert seen.obs == seen.critic == [20, 10, 20, 10]
    assert seen.final == seen.final_critic == [20, 30, 20, 30]
    assert (seen.reward, seen.ended, seen.time_out) == ([1, 1, 6, 1], [0, 1] * 2, [0, 1] * 2)


@pytest.mark.parametrize("ending", [{"fails": True}, {"finite": True}])
def test_a_last_step_failure_and_a_finite_horizon_are_no_time_outs(library, ending):
    seen = first_rows(library, Careless(**ending), 2)
    assert (seen.ended, seen.time_out) == ([0, 1], [0, 0])


def test_what_is_not_an_env_is_refused_with_what_it_lacks(library):
    with pytest.raises(InputError, match=r"object is not a batched RL env: it has no step, reset"):
        ADAPTERS[library](object())
    env = Careless()
    del env.single_action_space
    with pytest.raises(InputError, match=r"it has no single_action_space$"):
        ADAPTERS[library](env)
    env = Careless()
    env.single_observation_space = UNBOUNDED
    with pytest.raises(InputError, match='no group called "policy"'):
        ADAPTERS[library](env)
    env = Careless()
    env.step = lambda action: (*Careless.step(env, action)[:4], {})
    with pytest.raises(InputError, match=r'gave no extras\["final_obs"\]'):
        first_rows(library, env, 1)


def test_the_env_is_forwarded(library):
    env = Careless()
    env.render_mode = "rgb_array"
    adapter = ADAPTERS[library](env)
    assert (adapter.unwrapped, adapter.render_mode) == (env, "rgb_array")
    assert repr(adapter) == str(adapter) == f"<{type(adapter).__name__} of {env!r}>"
    adapter.seed(7)
    adapter.reset()
    adapter.reset()
    assert env.resets[-2:] == [(7, None), (None, None)]
    assert not env.is_closed
    adapter.close()
    assert env.is_closed


def test_a_built_in_tasks_bounds_are_what_the_library_sees(library):
    space = ADAPTERS[library](gaitway.make("velocity", 2)).action_space
    assert (set(space.low.flat), set(space.high.flat), space.shape[-1]) == ({-6}, {6}, 12)


@pytest.mark.parametrize("action", [3.0, 1e6])
def test_an_unbounded_action_arrives_as_it_is(library, action):
    env = Careless(actions=UNBOUNDED)
    next(steps(library, ADAPTERS[library](env), action))
    assert flat(env.actions[0]) == [action] * 2


def test_clipping_shows_in_the_adapters_space_and_not_the_envs(library):
    env = Careless(actions=spaces.Box(np.float32([-2]), np.float32([np.inf])))
    before = copy.deepcopy([env.single_action_space, env.single_observation_space])
    if library in ("sb3", "skrl"):  # these have no clip of their own
        adapter = ADAPTERS[library](env)
    else:
        adapter = ADAPTERS[library](env, clip_actions=5)
        next(steps(library, adapter, 1e6))
        assert (flat(env.actions[0]), adapter.action_space.high.max()) == ([5, 5], 5)
        with pytest.raises(InputError, match="clip_actions: must be above 0"):
            ADAPTERS[library](env, clip_actions=0)
    assert adapter.action_space.low.min() == -2
    assert [env.single_action_space, env.single_observation_space] == before
