"""Every built-in task keeps the contract, and reaches every library whole."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch

import gaitway
from gaitway.rl import LIBRARIES
from gaitway.rl.rl_games import RlGamesVecEnvWrapper
from gaitway.rl.rsl_rl import RslRlVecEnvWrapper
from gaitway.rl.sb3 import Sb3VecEnvWrapper
from gaitway.rl.skrl import SkrlVecEnvWrapper
from gaitway.rl.torchrl import TorchRLWrapper
from gaitway.runs import RunConfig
from gaitway.tasks.registry import BUILT_IN

ROWS, LIMIT = 3, 3


def table(tree):
    """All of an observation, in whichever form a library has it, as one row for each env."""
    if hasattr(tree, "keys"):
        return np.concatenate([table(tree[key]) for key in sorted(tree.keys())], 1)
    return np.array(tree, dtype=float).reshape(ROWS, -1)


def stack(rows):
    if isinstance(rows[0], dict):
        return {key: stack([row[key] for row in rows]) for key in rows[0]}
    return np.stack(rows)


# Each gives, for every step: the observation, the final observation, the reward and the time-outs.
def through_rsl_rl(env, actions):
    adapter = RslRlVecEnvWrapper(env)
    adapter.reset()
    for obs, reward, _, extras in map(adapter.step, actions):
        yield obs, extras["final_obs"], reward, extras["time_outs"]


def through_rl_games(env, actions):
    adapter = RlGamesVecEnvWrapper(env, "cpu", math.inf, math.inf)
    adapter.reset()
    for obs, reward, _, extras in map(adapter.step, actions):
        yield obs, extras["final_obs"], reward, extras["time_outs"]


def through_sb3(env, actions):
    adapter = Sb3VecEnvWrapper(env)
    adapter.reset()
    for obs, reward, ended, infos in map(adapter.step, actions.numpy()):
        final = stack([info["terminal_observation"] for info in infos]) if ended.any() else obs
        yield obs, final, reward, [info.get("TimeLimit.truncated", False) for info in infos]


def through_skrl(env, actions):
    adapter = SkrlVecEnvWrapper(env, single_agent=True)
    adapter.reset()
    for obs, reward, _, truncated, infos in map(adapter.step, actions):
        yield obs, infos["final_observations"], reward, truncated


def through_torchrl(env, actions):
    adapter = TorchRLWrapper(env)
    carried, groups = adapter.reset(), list(env.single_observation_space)
    for action in actions:
        given, carried = adapter.step_and_maybe_reset(carried.set("action", action))
        after = given["next"]
        yield carried.select(*groups), after.select(*groups), after["reward"], after["truncated"]


@pytest.mark.parametrize("task", BUILT_IN)
def test_a_task_keeps_the_contract_through_every_adapter(task):
    with gaitway.make(task, ROWS) as twin:
        short = {"episode_seconds": LIMIT * twin.step_dt}
        with gaitway.make(task, 4, overrides={"episode_seconds": 12 * twin.step_dt}) as env:
            gaitway.check_env(env)
        shape = (2 * LIMIT, ROWS, *twin.single_action_space.shape)
        actions = 0.2 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
        with gaitway.make(task, ROWS, overrides=short) as env:
            starts = env.state_dict(), twin.state_dict()
            for through in (
                through_rsl_rl,
                through_rl_games,
                through_sb3,
                through_skrl,
                through_torchrl,
            ):
                env.load_state_dict(starts[0])
                twin.load_state_dict(starts[1])
                steps = [list(map(table, step)) for step in through(env, actions)]
                assert all(np.isfinite(part).all() for step in steps for part in step)
                assert [step[3].sum() for step in steps] == [0, 0, ROWS, 0, 0, ROWS]
                *_, (unended, *_) = through(twin, actions[:LIMIT])
                fresh, final, *_ = steps[LIMIT - 1]
                np.testing.assert_array_equal(final, table(unended), through.__name__)
                assert (fresh != final).any(1).all()


@pytest.mark.parametrize("task", BUILT_IN)
def test_every_library_takes_a_tasks_defaults(task):
    with gaitway.make(task, 8) as env:
        for library in LIBRARIES:
            config = RunConfig.of(task).changed({"library": library})
            with closing(config.make_trainer(env)) as trainer:
                seen = env.get_observations()["policy"]
                assert trainer.policy()(seen).shape == env.action.shape


def test_a_schedule_gives_way_only_if_it_is_the_tasks():
    ours = RunConfig.of("ant")
    theirs = ours.changed({"library": "skrl"})
    assert (ours.agent.schedule, theirs.agent.schedule) == ("linear", "constant")
    assert theirs.changed({"library": "gaitway"}) == ours
    given = ours.changed({"agent.schedule": "linear"}).changed({"library": "skrl"})
    assert given.agent.schedule == "linear"
    edited = replace(ours, task=replace(ours.task, episode_seconds=3.0))
    assert edited.changed({"library": "sb3"}).task.episode_seconds == 3
