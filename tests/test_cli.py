"""The commands and the run folder."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from run_helpers import assert_same_checkpoint, logged, small
from test_contract import BUSY

from gaitway import GaitwayError, InputError, runs
from gaitway.config import read_config
from gaitway.runs import Run, RunConfig


@pytest.mark.parametrize("task", ["cartpole", "cartpole-direct"])
def test_cartpole_is_solved_and_the_folder_is_complete(cli, task):
    code, out, err = cli("train", task)
    assert (code, err, out.splitlines()[-1]) == (0, "", "PASSED")
    assert re.search(r"length \d+ .* steps/s  0:00 left", out)
    assert "\x1b" not in out
    (run,) = Path("runs").iterdir()
    names = {"config.yaml", "versions.json", "events", "checkpoints", "policy.onnx", "eval.json"}
    names |= {"defaults.json", "details.json", "report.html"}
    assert {file.name for file in run.glob("[!.]*")} == names
    iterations = read_config(run / "config.yaml")["agent"]["iterations"]
    assert logged(run, "loss/value") == list(range(1, iterations + 1))
    assert logged(run, "reward/upright")

    moved = shutil.move(run, "else where")
    shutil.rmtree(Path(moved, "checkpoints"))  # evaluation needs only the controller
    result = json.loads(cli("eval", moved, "--json")[1])
    assert result == json.loads(Path(moved, "eval.json").read_text())
    assert (result["passed"], result["length"]) == (True, 500)
    assert 9.5 < result["return"] <= 10


def test_list_and_help_import_nothing_heavy():
    script = "from gaitway.cli.main import main; import sys; main(['list']); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert re.search(r"^velocity +gaitway, rsl_rl.* +Walk", out, re.MULTILINE)
    assert not {"torch", "mujoco", "numpy"} & set(out.split())


def test_show_prints_what_was_inferred(cli, go1):
    code, out, _ = cli("show", "velocity", "--robot", go1, "robot.damping=0.5")
    assert code == 0
    for line in (
        r"robot\.base +trunk  \(inferred\)",
        r"robot\.damping +0\.5",
        r"rewards\.trot\.lift +[\d.]+",
        r"FR_hip_joint +-0\.863 to 0\.863 +0 +[\d.]+ +0\.5 +23\.7 +-FL_hip_joint",
        r"policy +Box\(-inf, inf, \(47,\), float32\)",
    ):
        assert re.search(f"^  {line}$", out, re.MULTILINE), line


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("train cartpol", 'Did you mean "cartpole"'),
        ("train", "name a task"),
        ("train cartpole --seed 1 rewards.calm.wieght=1", 'Did you mean "weight"'),
        ("train cartpole --num-envs 8 agent.num_envs=16", "agent.num_envs: is given twice"),
        ("train cartpole control_dt=0.01 control_dt=0.02", "control_dt: is given twice"),
        ("train cartpole physics_dt=0.003", "not a whole number of steps"),
        ("train cartpole stray", "not of the form PATH=VALUE"),
        ("train cartpole --iterations 0", "agent.iterations: must be above 0"),
        ("train cartpole --seed -1", "seed: must be from 0"),
        ("train cartpole --rl-device cuda:99", 'device "cuda:99" is not available'),
        ("train cartpole --sim-device gpu", 'device "gpu" is not available'),
        ("train cartpole --config none.yaml", "none.yaml: No such file"),
        ("train cartpole-direct --robot a.xml", "robot: unknown setting"),
        ("train velocity --robot none.xml", "robot.file: there is no file"),
        ("train none.py:task", "there is no file"),
        ("resume none", "none is not a run"),
        ("eval none", "none is not a run"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, args, message):
    code, out, err = cli(*args.split())
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert list(Path().iterdir()) == []


def test_a_run_is_never_overwritten(cli):
    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    assert cli("train", "cartpole", "--out", "run")[0] == 2
    assert [file.name for file in Path("run").iterdir()] == ["notes.txt"]


def test_the_saved_config_has_what_follows_from_overrides(tmp_path):
    timing = {"physics_dt": 0.005, "control_dt": 0.01, "episode_seconds": 20}
    run = runs.train(small("cartpole", **timing), tmp_path / "run")
    assert read_config(run.config_file).items() >= timing.items()
    assert "at most 2000 steps" in run.config_file.read_text()
    env = run.config().make_env()
    assert (env.step_dt, env.scene.substeps, env.max_episode_length) == (0.01, 2, 2000)


def test_a_saved_config_repeats_its_run(go1, tmp_path):
    first = runs.train(small("velocity", seed=3, robot={"file": go1}, **BUSY), tmp_path / "first")
    assert read_config(first.config_file)["robot"]["effort_limit"]["FR_calf_joint"] == 35.55
    second = runs.train(RunConfig.of(None, first.config_file), tmp_path / "second")
    assert_same_checkpoint(first.path, second.path)
    assert first.config_file.read_text() == second.config_file.read_text()


def test_a_seed_repeats_across_processes_and_a_resume_is_exact(command, tmp_path):
    (tmp_path / "busy.json").write_text(json.dumps(BUSY))
    train = "train", "velocity", "--config", "busy.json", "--num-envs=32"
    train += ("agent.schedule=constant",)  # or the rates would depend on --iterations
    train += ("solved.func=survives",)  # the walk test would take most of the time
    for args in (
        (*train, "--iterations=5", "--out=whole"),
        (*train, "--iterations=2", "--out=parts"),
        ("resume", "parts", "--iterations=5"),
    ):
        done = command(*args, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    assert_same_checkpoint(whole, parts)
    for name in "policy.onnx", "config.yaml", "eval.json":
        assert (whole / name).read_bytes() == (parts / name).read_bytes()
    assert logged(parts, "loss/value") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupt_saves_and_says_so(tmp_path, number, code):
    args = "train", "cartpole", "--num-envs=8", "--iterations=100000", "--out", tmp_path / "run"
    args += ("--device=cpu",)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    words = [sys.executable, "-m", "gaitway", *args]
    with subprocess.Popen(words, start_new_session=True, **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(number)
            err = process.communicate(timeout=10)[1]
        finally:
            process.kill()
    assert process.returncode == code
    with pytest.raises(ProcessLookupError):  # nothing is left in its process group
        os.killpg(process.pid, 0)
    run = Run(tmp_path / "run")
    saved = run.load_checkpoint()["learner"]["iteration"]
    assert err.startswith(f"Interrupted. Saved after iteration {saved}.")
    assert logged(run.path, "loss/value") == list(range(1, saved + 1))

    runs.resume(run, saved + 2)
    runs.train(
        small("cartpole", agent={"num_envs": 8, "iterations": saved + 2}), tmp_path / "whole"
    )
    assert_same_checkpoint(run.path, tmp_path / "whole")


def test_an_interrupt_in_iteration_3_closes_everything(tmp_path):
    def interrupt(progress):
        if progress.iteration == 3:
            signal.raise_signal(signal.SIGINT)

    threads, handler = threading.active_count(), signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt, match="after iteration 3"):
        runs.train(small(agent={"iterations": 9}), tmp_path, interrupt)
    assert (threading.active_count(), signal.getsignal(signal.SIGINT)) == (threads, handler)
    runs.resume(Run(tmp_path))
    assert logged(tmp_path, "loss/value") == list(range(1, 10))


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "full"), GaitwayError)],
)
def test_a_failed_save_leaves_the_last_checkpoint(tmp_path, monkeypatch, failure, raised):
    def fail(descriptor):
        raise failure

    run = runs.train(small(), tmp_path)
    before = run.checkpoint_file.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        run.save_checkpoint(run.config(), {}, {})
    assert [file.read_bytes() for file in run.checkpoint_file.parent.iterdir()] == [before]


def test_what_is_wrong_with_a_run_is_named(tmp_path):
    run = runs.train(small(), tmp_path)
    with pytest.raises(InputError, match=r"has no policy\.onnx yet"):
        runs.evaluate(run)
    with pytest.raises(InputError, match="already had 2 iterations"):
        runs.resume(run, 1)
    with run.locked(), pytest.raises(InputError, match="another process is training"):
        runs.resume(run, 3)
    run.policy_file.write_text("junk")
    with pytest.raises(InputError, match="is not a controller"):
        runs.evaluate(run)
    run.checkpoint_file.write_bytes(run.checkpoint_file.read_bytes()[:1000])
    with pytest.raises(InputError, match="is damaged"):
        runs.resume(run, 3)
    run.checkpoint_file.unlink()
    with pytest.raises(InputError, match="has no checkpoint"):
        runs.resume(run, 3)
    run.config_file.write_text(run.config_file.read_text().replace("format: 1", "format: 2"))
    with pytest.raises(InputError, match="format: is 2"):
        run.config()


def test_a_terminal_gets_a_live_bar(tmp_path):
    ours, theirs = pty.openpty()
    words = [sys.executable, "-m", "gaitway", "train", "cartpole-direct", "--out", tmp_path]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(words, stdout=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        while b"PASSED" not in shown:
            shown += os.read(ours, 65536)
    os.close(ours)
    assert process.returncode == 0
    assert re.search(r"\x1b\[2K.*━.* left", shown.decode())


def test_what_could_not_be_reopened_is_refused_before_training(tmp_path):
    config = small("cartpole", metrics={"age": lambda env: env.episode_length_buf})
    with pytest.raises(InputError, match=r"metrics\.age\.func: .*<lambda>"):
        runs.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("task", "overrides", "message"),
    [
        ("cartpole", {"metrics.length.func": "is_alive"}, "metrics.length: an evaluation"),
        ("cartpole", {"observations.policy.state.func": "joint_pos"}, "controller uses this name"),
        ("cartpole", {"solved.func": "is_alive"}, "solved: here, is_alive is called with"),
        ("cartpole", {"solved.func": "gaitway.tasks.walk_test:walk_test"}, "is a Quadruped"),
    ],
)
def test_what_would_fail_after_training_is_refused_before_it(tmp_path, task, overrides, message):
    with pytest.raises(InputError, match=message):
        runs.train(small(task, **overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_edited_config_cannot_half_apply(tmp_path):
    run = runs.train(small("cartpole"), tmp_path)
    run.config_file.write_text(run.config_file.read_text().replace("scale: 20.0", "scale: 5.0"))
    for job in runs.resume, runs.export:
        with pytest.raises(InputError, match=r"actions\.push\.scale was 20\.0 in training"):
            job(run)


OWN_TASK = """
from dataclasses import replace
from gaitway import Reward
from gaitway.tasks.cartpole import cartpole
from my_terms import heavier, still

def task():
    return replace(cartpole(), rewards={"still": Reward(-1.0, still)}, curricula={"load": heavier})
"""
OWN_TERMS = """
def still(env, *, joints=("hinge", "slider")):
    return env.robot.joint_vel(list(joints)).square().sum(1)

def heavier(env, ended):
    if env.steps > 5:
        env.scene.write_parameters(ended, env.scene.find("body", ["cart"]), body_mass=2.0)
    return env.episode_length_buf
"""


def test_a_task_in_a_file_trains_and_reopens_from_another_folder(command, tmp_path):
    (tmp_path / "my task").mkdir()
    (tmp_path / "my task" / "task.py").write_text(OWN_TASK)
    (tmp_path / "my task" / "my_terms.py").write_text(OWN_TERMS)
    args = "my task/task.py:task", "--iterations=1", "--num-envs=4", "--out=run"
    assert command("train", *args, cwd=tmp_path).stderr == ""
    assert command("resume", ".", "--iterations=2", "--trust", cwd=tmp_path / "run").stderr == ""
    assert logged(tmp_path / "run", "curriculum/load") == [1, 2]
    checkpoint = torch.load(tmp_path / "run/checkpoints/last.pt", weights_only=True)
    assert checkpoint["env"]["physics.model.body_mass"][:, 1].tolist() == [2] * 4
