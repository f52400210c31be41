"""Run folders of every library."""

import json
import os
import signal
import subprocess
import sys
import threading

import pytest
import torch
from probes import LEARNERS, OUTSIDE
from run_helpers import assert_same_checkpoint, logged, scalars, small
from test_learners import RECURRENT

from gaitway import InputError, runs
from gaitway.rl import LIBRARIES
from gaitway.runs import Run, RunConfig

SAC = {"batch_size": 8, "buffer_size": 100, "warmup_steps": 6}
CURRICULUM = {"func": "modify_reward_weight", "term": "alive", "stages": [[10, 9.0]]}


@pytest.mark.parametrize("library", OUTSIDE)
def test_cartpole_is_solved_with_no_config_and_the_commands_work_the_same(cli, library):
    code, out, err = cli("train", "cartpole", "--library", library, "--out", "run")
    assert (code, err, out.splitlines()[-1]) == (0, "", "PASSED")
    run = Run("run")
    assert set(LIBRARIES[library].packages) < set(
        json.loads((run.path / "versions.json").read_text())
    )
    assert logged(run.path, "loss/value") == list(range(1, 61))
    assert logged(run.path, "reward/upright")
    assert cli("resume", "run", "--iterations", 61)[0] == 0
    assert run.load_checkpoint()["learner"]["iteration"] == 61
    assert json.loads(cli("eval", "run", "--json")[1]) == json.loads(run.eval_file.read_text())


@pytest.mark.parametrize(
    ("library", "algo", "memory"),
    [(*learner, None) for learner in LEARNERS] + [(name, "ppo", "lstm") for name in RECURRENT],
)
def test_a_resume_is_exact_with_the_curriculum_and_everything_is_closed(
    tmp_path, library, algo, memory
):
    def interrupt(progress):
        if progress.iteration == 3:
            signal.raise_signal(signal.SIGINT)

    agent = {
        "num_envs": 8,
        "iterations": 6,
        "horizon": 4,
        "hidden": [8],
        "memory": memory,
        "sac": SAC,
    }
    settings = {
        "episode_seconds": 0.1,
        "curricula.later": CURRICULUM,
        "library": library,
        "algo": algo,
    }
    if (library, algo) == ("rl_games", "sac"):
        settings["observations.critic"] = None
    config = small("velocity", agent=agent, **settings)
    runs.train(config, tmp_path / "whole")
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt, match="after iteration 3"):
        runs.train(config, tmp_path / "parts", interrupt)
    assert threading.active_count() == threads
    runs.resume(Run(tmp_path / "parts"))
    assert_same_checkpoint(tmp_path / "whole", tmp_path / "parts")
    stages = scalars(tmp_path / "parts" / "events", "curriculum/later")
    assert (stages[0], stages[2:]) == (4, [9] * 4)


@pytest.mark.parametrize("library", OUTSIDE)
def test_sigterm_saves_and_leaves_nothing_running(tmp_path, library):
    args = (
        "train",
        "cartpole-direct",
        "--library",
        library,
        "--iterations=100000",
        "--device=cpu",
        "--out",
        tmp_path,
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    words = [sys.executable, "-m", "gaitway", *args]
    with subprocess.Popen(words, start_new_session=True, **pipes) as process:
        try:
            assert process.stdout.readline().startswith("Training")
            process.terminate()
            err = process.communicate(timeout=10)[1]
        finally:
            process.kill()
    saved = Run(tmp_path).load_checkpoint()["learner"]["iteration"]
    assert (process.returncode, err.count("\n")) == (143, 1)
    assert err.startswith(f"Interrupted. Saved after iteration {saved}.")
    assert logged(tmp_path, "loss/value") == list(range(1, saved + 1))
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_native_settings_come_from_files_and_flags_and_are_kept(cli, tmp_path):
    (tmp_path / "a.yaml").write_text("library: sb3\nagent:\n  sb3:\n    vf_coef: 1e-1\n")
    words = (
        "train cartpole-direct --config a.yaml agent.sb3.policy_kwargs.net_arch=[3] --iterations 1"
    )
    assert cli(*words.split(), "--out", "run")[0] == 0
    config = Run("run").config()
    with config.make_env() as env:
        model = config.make_trainer(env).model
    assert (model.vf_coef, model.policy.action_net.in_features) == (0.1, 3)
    file = Run("run").config_file
    file.write_text(file.read_text().replace("library: sb3", "library: skrl"))
    with pytest.raises(InputError, match="library was 'sb3' in training"):
        runs.resume(Run("run"))


PAIRINGS = [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")]


@pytest.mark.parametrize(("library", "algo"), LEARNERS)
@pytest.mark.parametrize(
    ("sim", "rl"),
    [("cpu", "cpu"), *(pytest.param(*pair, marks=pytest.mark.gpu) for pair in PAIRINGS)],
)
def test_the_two_devices_are_independent(tmp_path, library, algo, sim, rl):
    def devices_of(module):
        seen.update(x.device.type for x in module.parameters(recurse=False))

    memory = "gru" if algo == "ppo" and library in RECURRENT else None
    agent = {"num_envs": 8, "iterations": 2, "horizon": 8, "memory": memory, "sac": SAC}
    devices = {"sim_device": sim, "rl_device": rl, "library": library, "algo": algo}
    config, seen = small(agent=agent, episode_seconds=0.1, **devices), set()
    with config.make_env() as env:
        trainer = config.make_trainer(env)
        with torch.nn.modules.module.register_module_forward_pre_hook(lambda m, _: devices_of(m)):
            trainer.train(2)
        assert (env.action.device.type, seen) == (sim, {rl})
    run = runs.train(config, tmp_path)
    runs.resume(run, 3)
    runs.resume(run, 4, sim_device="cpu", rl_device="cpu")  # a GPU's checkpoint needs no GPU
    assert run.load_checkpoint()["learner"]["iteration"] == 4


@pytest.mark.parametrize("library", OUTSIDE)
def test_an_absent_device_is_an_error(tmp_path, library):
    with pytest.raises(InputError, match='device "cuda:99" is not available'):
        runs.train(
            RunConfig.of("cartpole").changed({"library": library, "rl_device": "cuda:99"}), tmp_path
        )
