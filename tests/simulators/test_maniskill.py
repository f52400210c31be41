"""The real ManiSkill, on its CPU back end."""

import gymnasium
import puck  # noqa: F401
import pytest
import torch
from mani_skill.vector.wrappers.gymnasium import ManiSkillVectorEnv
from twins import assert_final_is_the_twins, play, row, train

import gaitway
from gaitway import InputError

TASK = "maniskill:puck:Puck-v0"


@pytest.mark.parametrize("mode", ["state", "state_dict"])
def test_the_final_observation_is_a_twins_and_the_others_go_on_unchanged(mode):
    with gaitway.make(TASK, 3, overrides={"obs_mode": mode, "noise": 0.1}) as env:
        assert_final_is_the_twins(env)
        for plain, ended in zip(play(env, 8), play(env, 8, {4: 1}), strict=True):
            assert torch.equal(row(plain[0], [0, 2]), row(ended[0], [0, 2]))
        assert gaitway.check_env(env) == [1, 2, 3, 4, 5]


def test_steps_and_success_are_those_of_maniskills_own_wrapper():
    ours, theirs = (ManiSkillVectorEnv(gymnasium.make("Puck-v0")) for _ in range(2))
    env, action = gaitway.as_env(ours), -torch.ones(1, 1)
    env.reset(seed=1)
    theirs.reset(seed=int(ours.unwrapped._episode_seed[0]))
    for _ in range(20):
        _, reward, terminated, _, extras = env.step(action)
        obs, their_reward, their_end, _, info = theirs.step(action)
        assert torch.equal(extras["final_obs"]["policy"], info.get("final_observation", obs))
        assert torch.equal(extras["success"], info.get("final_info", info)["success"])
        assert (reward, terminated) == (their_reward, their_end)
        if terminated:
            break
    summary = env.statistics.pop()
    assert (summary.episodes, summary.metrics, summary.endings["terminated"]) == (
        1,
        {"success": 1},
        1,
    )


def test_success_need_not_end_an_episode_and_starts_can_be_cloned():
    with gaitway.make(TASK, 4, overrides={"ignore_terminations": True, "radius": 9}) as env:
        steps = play(env, 20)
        assert [bool(step[3].all()) for step in steps] == [False] * 19 + [True]
        assert all(step[4]["success"].all() and not step[2].any() for step in steps)
        env.reset_alike(torch.tensor([0, 0, 2, 2]))
        seen = env.step(torch.ones(4, 1))[0]["policy"]
        assert torch.equal(seen[[1, 3]], seen[[0, 2]])
        assert not torch.equal(seen[0], seen[2])


@pytest.mark.parametrize("algo", ["ppo", "grpo"])
def test_the_command_learns_to_succeed(cli, algo):
    small = "agent.horizon=20", "agent.target_kl=0.05", "solved.episodes=16"
    result = train(cli, TASK, f"--algo={algo}", "--num-envs=16", "--iterations=12", *small)
    assert (result["passed"], result["success"]) == (True, 1)


def test_a_seed_fixes_the_later_episodes_too():
    with gaitway.make(TASK, 2) as env:
        first, again = (play(env, 4, {1: 0, 2: 0})[3][0]["policy"] for _ in range(2))
    assert torch.equal(first, again)


def test_bad_input_is_named():
    with pytest.raises(InputError, match=r'ManiSkill has no task "Puk-v0". The nearest: Puck-v0'):
        gaitway.make("maniskill:Puk-v0")
    with pytest.raises(InputError, match=r"cannot make Puck-v0 with env.radiu"):
        gaitway.make(TASK, overrides={"radiu": 1})
