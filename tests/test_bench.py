"""`gaitway bench`. No test depends on how long anything takes."""

import json
import re
from itertools import count

import numpy as np
import pytest
from run_helpers import small
from test_contract import BUSY
from torch.testing import assert_close

import gaitway
from gaitway.bench.parts import REST, Stopwatch, timed_env
from gaitway.bench.report import suited
from gaitway.bench.stepping import Bare, Stepper, random_actions, take_turns

BRIEFLY = "--seconds", 1e-6, "agent.horizon=4"


def test_time_in_an_inner_call_counts_once():
    watch = Stopwatch(count().__next__)
    inner = watch.timed("inner", lambda: 7)
    assert watch.timed("outer", lambda: inner() + inner())() == 14
    assert watch.seconds == {"inner": 2, "outer": 3}  # from 0 to 5, less 1 to 2 and 3 to 4


def test_blocks_take_turns_and_give_their_medians():
    times = iter([1, 10, 9, 30, 2, 20])
    assert take_turns([times.__next__] * 2, 0) == [2, 20]


def test_the_suited_number_is_the_smallest_near_the_best():
    assert suited({16: 10, 64: 89, 256: 91, 1024: 100, 4096: 95}) == 256


def test_timers_change_no_result():
    config = small("velocity").changed(BUSY | {"episode_seconds": 0.1})
    timed, watch = timed_env(config)
    with timed, config.make_env() as plain:
        actions = random_actions(plain)
        for _ in range(12):
            action = next(actions)
            assert_close(timed.step(action), plain.step(action), rtol=0, atol=0)
        assert timed.symmetry() == plain.symmetry()
    assert {"rewards.trot", "commands.gait", "actions.legs"} < watch.seconds.keys()


def test_the_bare_batch_does_the_physics_of_the_envs_steps():
    heavier = {"func": "randomize_mass", "scale": [1, 3]}
    settings = {"events.startup.mass": heavier, "terminations.fell": None}
    with gaitway.make("cartpole", 4, overrides=settings) as env:
        stepper = Stepper(env, 0)
        bare, stepper.steps = Bare(stepper), 3
        take_turns([stepper, bare], 0)
        assert np.abs(bare.batch.qvel).min() > 0
        np.testing.assert_allclose(bare.batch.qvel, stepper.batch.qvel, rtol=1e-12)


def test_every_term_is_listed_by_its_path(cli):
    code, out, _ = cli("bench", "cartpole", "--num-envs", 64, "--json", *BRIEFLY)
    report = json.loads(out)
    terms = """actions.push observations.policy.joint_pos observations.policy.joint_vel
        rewards.alive rewards.upright rewards.centred rewards.calm terminations.fell
        terminations.off_rail physics.step policy update"""
    assert {*terms.split(), REST} <= report["parts"].keys()
    assert (code, report["num_envs"], report["sim_device"]) == (0, 64, "cpu")
    assert report["training_rate"] * sum(report["parts"].values()) == pytest.approx(64)
    assert report["limit"] in report["limit_by_threads"].values()
    assert list(report["rate_by_num_envs"]) == ["64", "256"]


@pytest.mark.parametrize(
    ("words", "parts"),
    [
        (["physics.threads=1"], ["rewards.trot", "bare Batch.step"]),
        (["ant-direct"], ["observe", "physics.step", "bare Batch.step"]),
        (["cartpole-direct"], ["advance", "rewards"]),
        (["gym:CartPole-v1"], ["simulator.step"]),
    ],
)
def test_each_kind_of_task_has_its_own_parts(cli, words, parts):
    code, out, _ = cli("bench", *words, "--num-envs", 4, *BRIEFLY)
    assert code == 0
    assert {*parts, "policy", "update"} <= set(re.findall(r"^  (\S.*?)  ", out, re.MULTILINE))
    assert re.search(r"--num-envs (4|16)( physics.threads=\d+)?\n$", out)
    assert ("physics.threads" in out) == ("bare Batch.step" in parts)


@pytest.mark.parametrize("seconds", ["0", "nan", "inf"])
def test_a_time_that_cannot_be_kept_is_refused(cli, seconds):
    code, _, err = cli("bench", "cartpole-direct", "--seconds", seconds)
    assert (code, err.partition(",")[0]) == (2, "error: seconds: must be above 0 and at most 3600")


@pytest.mark.gpu
def test_a_task_on_a_gpu_has_its_parts(cli):
    code, out, _ = cli("bench", "cartpole-direct", "--device", "cuda", "--json", *BRIEFLY)
    assert code == 0
    assert {"advance", "rewards", "update"} <= json.loads(out)["parts"].keys()
