"""Choosing devices when none is given."""

import math

import pytest
import torch
from run_helpers import assert_same_checkpoint, small

from gaitway import InputError, runs
from gaitway.runs import Run, RunConfig, devices

CPU, MIXED, GPU = ("cpu", "cpu"), ("cpu", "cuda"), ("cuda", "cuda")


@pytest.mark.parametrize(
    ("task", "iterations", "seconds", "chosen"),
    [
        ("velocity", 1000, [1.0, 0.5, 0.1], GPU),
        ("velocity", 1000, [1.0, 0.5, 0.6], MIXED),
        ("velocity", 1000, [1.0, 2.0, 3.0], CPU),
        ("velocity", 1000, [1.0, 0.95, 0.95], CPU),  # too little to gain
        ("velocity", 1000, [1.0, 0.5, math.inf], MIXED),  # as without the warp extra
        ("velocity", 100, [0.5, 0.2], MIXED),  # whose 20 s would go on compiling kernels
        ("velocity", 100, [0.04], CPU),
        ("velocity", 15, [], CPU),
        ("gym:Ant-v5", 1000, [1.0, 0.5], MIXED),
        ("isaaclab:Isaac-Ant", 1000, [], GPU),
    ],
)
def test_only_what_could_pay_is_tried_and_the_fastest_wins(task, iterations, seconds, chosen):
    left = dict(zip([CPU, MIXED, GPU], seconds, strict=False))
    assert (devices.choose(task, iterations, left.pop), left) == (chosen, {})


def test_a_device_counts_as_given_from_a_flag_or_a_file(tmp_path):
    (tmp_path / "a.yaml").write_text("rl_device: cpu")
    assert not small(seed=1).has_devices
    assert small(sim_device="cpu").changed({"seed": 1}).has_devices
    assert RunConfig.of("cartpole", tmp_path / "a.yaml").has_devices


def test_without_a_gpu_nothing_is_tried(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.delattr(devices, "trial")
    chosen = runs.fastest(small(agent={"iterations": 10_000}))
    assert (chosen.sim_device, chosen.rl_device) == ("cpu", None)


@pytest.fixture
def broken_gpu(monkeypatch):
    """One that is counted, and that nothing can be put on."""

    def refuse():
        raise RuntimeError("the driver is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", refuse)
    monkeypatch.setattr(devices, "_START_SECONDS", {MIXED: 0, GPU: 0})


def test_what_fails_is_named_and_passed_over_and_trials_change_nothing(
    cli, broken_gpu, monkeypatch
):
    monkeypatch.setattr("gaitway.cli.commands._finish", lambda run: None)
    words = "train", "cartpole-direct", "--num-envs=8", "--iterations=16", "agent.horizon=4"
    code, out, _ = cli(*words, "--out=tried")
    first, *lines = out.splitlines()
    assert (code, first.endswith("s an iteration")) == (0, True)
    assert lines[:4] == [
        "Tried the env on cpu and the learner on cuda: failed: the driver is too old",
        "Tried the env on cuda and the learner on cuda: failed: the driver is too old",
        "Training cartpole-direct in tried",
        "The env is on cpu and the learner on cpu",
    ]
    assert Run("tried").config().has_devices
    assert cli(*words, "--device=cpu", "--out=given")[1].startswith("Training")
    assert_same_checkpoint("tried", "given")


def test_bad_input_is_not_taken_for_a_failed_trial(broken_gpu):
    with pytest.raises(InputError, match='there is no "sb4"'):
        runs.fastest(small(library="sb4", agent={"iterations": 100}))


@pytest.mark.gpu
@pytest.mark.parametrize("task", ["cartpole-direct", "velocity"])
def test_with_a_gpu_every_arrangement_is_timed(task):
    lines = []
    runs.fastest(RunConfig.of(task).changed({"agent.iterations": 10**6}), lines.append)
    assert [line.endswith("s an iteration") for line in lines] == [True] * 3, lines
