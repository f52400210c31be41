"""The main job, as a user runs it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from samples import near

from gaitway import runs

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def trained(command, go1, tmp_path_factory):
    run = tmp_path_factory.mktemp("my runs") / "go1"
    done = command("train", "velocity", "--robot", go1, "--out", run)
    assert (done.returncode, done.stderr) == (0, "")
    return run, done.stdout


def python(*args):
    return subprocess.run(
        [sys.executable, *args], capture_output=True, text=True, check=True
    ).stdout


def test_the_go1_walks(trained):
    run, printed = trained
    assert printed.splitlines()[-1] == "PASSED"
    assert json.loads((run / "eval.json").read_text())["passed"] is True
    stances = json.loads((run / "details.json").read_text())["walk"]["stances"]
    assert min(map(len, stances.values())) > 10  # the report's footfalls


def test_a_walk_test_with_no_gaitway_agrees(trained, go1):
    run = trained[0]
    plain = json.loads(python(ROOT / "tests" / "plain_walk.py", go1, run / "policy.onnx"))
    ours = json.loads((run / "eval.json").read_text())
    assert plain["falls"] <= 2
    assert max(plain["velocity_error"], plain["yaw_rate_error"]) <= 0.15
    assert plain["swing_time"] >= 0.1
    for measure in "velocity_error", "yaw_rate_error", "swing_time":
        assert ours[measure] == near(plain[measure], 0.02)  # the two draw different commands


def test_the_example_walks_as_far_as_it_is_asked(trained, go1):
    printed = python(ROOT / "examples" / "drive.py", go1, trained[0] / "policy.onnx")
    assert float(printed.split("walked ")[1].split()[0]) == near(5, 1)


def test_a_policy_that_only_stands_does_not_pass(command, tmp_path):
    done = command(
        "train",
        "velocity",
        "--iterations=1",
        "--num-envs=4",
        "agent.learning_rate=1e-9",
        "--out",
        tmp_path,
    )
    assert (done.returncode, "NOT PASSED" in done.stdout) == (0, True)
    result = json.loads((tmp_path / "eval.json").read_text())
    # At rest the error is the command: a mean norm of 0.593 m/s, and a mean size of 0.5 rad/s.
    # The tolerance is three standard errors of 128 draws.
    assert (result["falls"], result["swing_time"]) == (0, near(0, 0.05))
    assert (result["velocity_error"], result["yaw_rate_error"]) == (
        near(0.593, 0.08),
        near(0.5, 0.08),
    )


def test_the_walk_test_takes_torque_control_and_other_sensors(tmp_path):
    overrides = {
        "actions.legs": None,
        "actions.torque": {"func": "QfTerm", "scale": 10},
        "observations.policy.speed": {"func": "base_lin_vel", "noise": 0.1, "history": 2},
        "agent": {"num_envs": 4, "iterations": 1, "learning_rate": 1e-9},
    }
    run = runs.train(runs.RunConfig.of("velocity").changed(overrides), tmp_path)
    runs.export(run)
    result = runs.evaluate(run)
    assert (result["passed"], result["falls"], result["velocity_error"]) == (False, 64, None)
