"""The env and the learner on different devices."""

import pytest
import torch
from samples import flat, near

import gaitway
from gaitway import runs
from gaitway.rl import LIBRARIES
from gaitway.runs import RunConfig

pytestmark = pytest.mark.gpu


def test_the_direct_cartpole_keeps_the_contract_on_a_gpu():
    assert gaitway.check_env(gaitway.make("cartpole-direct", 64, "cuda")) == list(range(1, 11))


def test_a_gpu_steps_as_the_cpu_does_and_never_waits():
    cpu, gpu = (
        gaitway.make("cartpole-direct", 64, device, overrides={"episode_seconds": 0.2})
        for device in ("cpu", "cuda")
    )
    action = torch.linspace(-1, 1, 64)[:, None]
    moved = action.cuda()
    cpu.step(moved)  # an action on another device is moved
    gpu.step(action)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(25):
            ours, theirs = gpu.step(moved), cpu.step(action)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert flat(ours[0]["policy"]) == near(flat(theirs[0]["policy"]), 1e-4)
    assert gpu.statistics.pop().endings == cpu.statistics.pop().endings


@pytest.mark.parametrize(("sim", "rl"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_every_pairing_solves_cartpole_and_resumes_on_the_cpu(tmp_path, sim, rl):
    config = RunConfig.of("cartpole-direct").changed({"sim_device": sim, "rl_device": rl})
    run = runs.train(config, tmp_path)
    runs.resume(run, config.agent.iterations + 1, sim_device="cpu", rl_device="cpu")
    runs.export(run)
    assert runs.evaluate(run)["passed"]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("sim", ["cpu", "cuda"])
@pytest.mark.parametrize("rl", ["cpu", "cuda"])
def test_every_library_solves_a_mujoco_task_on_every_pairing(tmp_path, library, sim, rl):
    settings = {"library": library, "sim_device": sim, "rl_device": rl}
    run = runs.train(RunConfig.of("cartpole").changed(settings), tmp_path)
    runs.export(run)
    assert runs.evaluate(run)["passed"]


def test_cpu_physics_trains_a_gpu_learner_to_walk(tmp_path):
    run = runs.train(RunConfig.of("velocity").changed({"rl_device": "cuda"}), tmp_path)
    runs.export(run)
    assert runs.evaluate(run)["passed"]
