"""Gymnasium's and EnvPool's vector envs as an `Env`, against single envs stepped by hand."""

import json
import re
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from probes import OUTSIDE
from twins import train

import gaitway
from gaitway import InputError, runs
from gaitway.runs import RunConfig


def noisy_pendulum(limit):
    """With a history of three frames, and noise from the env's own generator."""
    env = gymnasium.make("Pendulum-v1", max_episode_steps=limit)
    noisy = gymnasium.wrappers.TransformObservation(
        env,
        lambda obs: obs + env.np_random.normal(size=3),
        spaces.Box(-np.inf, np.inf, (3,), float),
    )
    return gymnasium.wrappers.FrameStackObservation(noisy, 3)


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_mode_gives_the_steps_of_single_envs_and_a_twins_final_observation(kind, mode):
    limits = [5, 3, 4]
    vector = kind([partial(noisy_pendulum, limit) for limit in limits], autoreset_mode=mode)
    actions = torch.randn(11, 3, 1, generator=torch.Generator().manual_seed(0)).clamp(-2, 2)
    with gaitway.as_env(vector) as env:
        env.reset(seed=7)
        steps = [env.step(action) for action in actions]
    for row, limit in enumerate(limits):
        single, twin = noisy_pendulum(limit), noisy_pendulum(99)
        single.reset(seed=7 + row)
        twin.reset(seed=7 + row)
        for index, (obs, reward, terminated, truncated, extras) in enumerate(steps):
            action = actions[index, row].numpy()
            final, earned, _, is_cut, _ = single.step(action)
            first = single.reset()[0] if is_cut else final
            np.testing.assert_allclose(extras["final_obs"]["policy"][row], final, rtol=1e-6)
            np.testing.assert_allclose(obs["policy"][row], first, rtol=1e-6)
            assert reward[row] == pytest.approx(earned)
            assert (terminated[row], truncated[row]) == (False, (index + 1) % limit == 0)
            if index < limit:
                np.testing.assert_array_equal(final, twin.step(action)[0])


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1", "FrozenLake-v1"])
def test_the_contract_holds_for_every_kind_of_space(name):
    with gaitway.make(f"gym:{name}", 4, overrides={"max_episode_steps": 30}) as env:
        assert gaitway.check_env(env) == [1, 2, 3, 4, 5]


def test_an_env_that_cannot_reset_one_row_is_refused():
    with pytest.raises(InputError, match="NextStep, and ignores a reset_mask"):
        gaitway.as_env(gymnasium.make_vec("CartPole-v1", 4))
    normalised = gymnasium.wrappers.vector.NormalizeObservation(
        gymnasium.make_vec("CartPole-v1", 4, "sync")
    )
    with pytest.raises(InputError, match=r"refuses .* a reset_mask"):
        gaitway.as_env(normalised)
    with pytest.raises(InputError, match="is a single env"):
        gaitway.as_env(gymnasium.make("CartPole-v1"))


def test_envpool_has_a_twins_final_observation_and_no_idle_step():
    import envpool

    short, twin = (
        gaitway.as_env(envpool.make_gymnasium("Pendulum-v1", num_envs=3, max_episode_steps=limit))
        for limit in (4, 99)
    )
    steps = [short.step(torch.ones(3, 1)) for _ in range(9)]
    unended = [twin.step(torch.ones(3, 1)) for _ in range(4)][-1][0]
    assert torch.equal(steps[3][4]["final_obs"]["policy"], unended["policy"])
    assert [int(step[3].sum()) for step in steps] == [0, 0, 0, 3, 0, 0, 0, 3, 0]
    # By hand, from the first observation after the reset: 15 sin(angle) + 3 torque, for 0.05 s.
    (_, sin, speed), after = steps[3][0]["policy"].T, steps[4][0]["policy"][:, 2]
    torch.testing.assert_close(after, speed + (15 * sin + 3) * 0.05)
    with gaitway.make("gym:CartPole-v1", 4, overrides={"vectorization": "envpool"}) as env:
        assert gaitway.check_env(env) == [1, 2, 3, 4, 5]


def test_show_and_an_id_without_a_version(cli):
    code, out, _ = cli("show", "gym:CartPole", "algo=grpo")
    assert (code, bool(re.search(r"solved\.least +475", out))) == (0, True)


def test_groups_start_alike():
    with gaitway.make("gym:Pendulum-v1", 4) as env:
        starts = []
        for _ in range(2):
            env.reset_alike(torch.tensor([0, 0, 2, 2]))
            starts.append(env.get_observations()["policy"])
    assert torch.equal(starts[0][[0, 2]], starts[0][[1, 3]])
    assert len({*starts[0][:, 0].tolist(), *starts[1][:, 0].tolist()}) == 4


def test_cartpole_is_solved_by_its_own_threshold(cli):
    result = train(cli, "gym:CartPole-v1", "--iterations=100")
    assert (result["passed"], result["return"] >= 475) == (True, True)
    assert json.loads(cli("eval", "run", "--json")[1]) == result


@pytest.mark.parametrize(
    ("library", "algo"), [*((name, "ppo") for name in OUTSIDE), ("sb3", "sac"), ("gaitway", "grpo")]
)
def test_every_learner_trains_and_resumes(library, algo, tmp_path):
    small = {"agent.num_envs": 8, "agent.horizon": 8, "agent.iterations": 1, "env.g": 1.0}
    small |= {"library": library, "algo": algo, "max_episode_steps": 6}
    run = runs.train(RunConfig.of("gym:Pendulum-v1").changed(small), tmp_path / "run")
    first = run.load_checkpoint()["env"]["steps"]
    runs.resume(run, 2)
    assert run.load_checkpoint()["env"]["steps"] == 2 * first > 0
    with run.config().make_env() as env:
        assert (env.max_episode_length, env.unwrapped.get_attr("g")[0]) == (6, 1)


def test_a_task_with_no_threshold_gets_no_verdict(cli):
    code, out, _ = cli(
        "train", "--task", "gym:FrozenLake-v1", "solved.least=null", "--max_iterations=1"
    )
    assert (code, "does not say what solves it" in out) == (0, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gym:CartPol-v1"], "cannot make CartPol-v1: Environment `CartPol` doesn't exist"),
        (["gym:CartPole-v1", "gravity=3"], "cannot make CartPole-v1 with env.gravity: TypeError"),
        (["gym:FrozenLake-v1", "map_name=9x9"], "with env.map_name: KeyError"),
        (["gym:Blackjack-v1"], "env.max_episode_steps: Blackjack-v1 has no time limit"),
        (["gym:no_such_module:Thing-v0"], 'cannot import "no_such_module"'),
        (
            ["gym:CartPole-v1", "clip_actions=1"],
            "clip_actions: cannot clip the actions of Discrete",
        ),
        (["Isaac-Cartpole"], "isaaclab: tasks need isaaclab_tasks, which is not installed"),
    ],
)
def test_bad_input_is_named(cli, words, message):
    code, _, errors = cli("train", *words)
    assert code == 2
    assert re.search(message, errors), errors
