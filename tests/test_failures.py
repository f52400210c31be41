"""Kills, full disks, lost files and too little memory each give one message, and lose nothing."""

import gc
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import mujoco
import numpy as np
import psutil
import pytest
import torch
from run_helpers import assert_same_checkpoint, logged, small

import gaitway
from gaitway import GaitwayError, InputError, runs
from gaitway.runs import Run
from gaitway.runs.memory import check_learner_fits
from gaitway.sim.copies import portable
from gaitway.sim.files import read_robot
from gaitway.tasks import memory

FIXTURE = Path(__file__).parent / "fixtures" / "format-1-learners" / "gaitway-grpo"
TINY = {"num_envs": 4, "horizon": 2, "epochs": 1, "minibatches": 1, "hidden": [4]}


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("[!.]*") if file.is_file()}


def test_training_that_is_killed_at_any_moment_ends_as_if_it_had_not_been(tmp_path):
    script = Path(__file__).with_name("kills.py")
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["kills"] >= 50
    assert set(found["left"]) >= {"no config", "no checkpoint", "a partial file", "a checkpoint"}
    for path in tmp_path.glob("killed-*"):
        assert_same_checkpoint(path, tmp_path / "whole")
        assert logged(path, "loss/value") == logged(tmp_path / "whole", "loss/value")
        assert {file.name for file in path.rglob(".*")} <= {".lock"}


@pytest.mark.parametrize("kept", [0, 5, -3])
def test_a_torn_event_file_hides_nothing_that_comes_after_it(tmp_path, kept):
    run = runs.train(small(agent=TINY | {"iterations": 2}), tmp_path)
    (file,) = run.events_folder.iterdir()
    file.write_bytes(file.read_bytes()[:kept])
    runs.resume(run, 4)
    assert logged(tmp_path, "loss/value") == [1] * (kept < 0) + [3, 4]


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("room", "full"), [(500, "events"), (8000, r"last\.pt")])
def test_a_full_disk_loses_nothing(tmp_path, room, full):
    def interrupt(progress):
        signal.raise_signal(signal.SIGINT)

    config = small(agent=TINY | {"iterations": 4})
    runs.train(config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        runs.train(config, tmp_path / "run", interrupt)
    run = Run(tmp_path / "run")
    before = contents(run.path)
    with pytest.raises(GaitwayError, match=f"write .*{full}: .* Make room"), files_of_at_most(room):
        runs.resume(run)
    assert contents(run.path).items() >= before.items()
    runs.resume(run)
    assert_same_checkpoint(run.path, tmp_path / "whole")
    assert logged(run.path, "loss/value") == [1, 2, 3, 4]


def test_an_export_that_cannot_be_written_keeps_the_controller_and_its_verdict(tmp_path):
    run = Run(shutil.copytree(FIXTURE, tmp_path / "run"))
    run.eval_file.write_text("{}")
    before = contents(run.path)
    with pytest.raises(GaitwayError, match=r"policy\.onnx: .* Make room"), files_of_at_most(100):
        runs.export(run)
    assert contents(run.path) == before


@contextmanager
def unable_to_write(folder):
    """Root may write anywhere, so it acts as nobody for the while."""
    user = os.geteuid()
    for path in folder, *folder.rglob("*"):
        path.chmod(0o555)
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
        for path in folder, *folder.rglob("*"):
            path.chmod(0o755)


def test_a_read_only_run_is_evaluated_and_not_trained(cli):
    config = small(agent=TINY | {"iterations": 1}, episode_seconds=0.1)
    with tempfile.TemporaryDirectory() as name:  # whose parents, unlike pytest's, all may enter
        run = runs.train(config, name)
        runs.export(run)
        verdict, before = cli("eval", name), contents(name)
        with unable_to_write(run.path):
            assert cli("eval", name) == verdict
            code, _, err = cli("resume", name, "--iterations=2")
            assert (code, err.count("\n")) == (1, 1)
            assert f"cannot write {name}: Permission denied" in err
            with pytest.raises(InputError, match=r"cannot make the run folder .*Permission denied"):
                runs.train(config, run.path / "new")
        assert contents(name) == before


def test_a_damaged_checkpoint_is_named_with_the_way_out(cli):
    agent = TINY | {"iterations": 2, "eval_every": 2, "hidden": [200]}
    run = runs.train(small(agent=agent, episode_seconds=0.1), "run")
    whole = run.checkpoint_file.read_bytes()
    weights = max(run.load_checkpoint()["learner"]["actor"].values(), key=torch.numel)
    at = whole.index(weights.numpy().tobytes())
    for damaged in b"", whole[:-1], whole[:at] + bytes(8) + whole[at + 8 :]:
        run.checkpoint_file.write_bytes(damaged)
        before = contents("run")
        code, _, err = cli("resume", "run", "--iterations=3")
        assert (code, err.count("\n"), contents("run")) == (2, 1, before)
        assert "last.pt is damaged" in err
        assert "copy best.pt over it" in err
    shutil.copy(run.best_file, run.checkpoint_file)
    runs.resume(run, 3)
    assert run.load_checkpoint()["learner"]["iteration"] == 3


def test_a_run_goes_on_where_its_robot_is_not(cli, go1, caplog):
    robot = Path(shutil.copytree(go1.parent, "my robot")).absolute() / "go1.xml"
    solved = {"func": "survives"}
    config = small("velocity", robot={"file": robot}, episode_seconds=0.2, solved=solved)
    runs.train(config.changed({"agent.iterations": 3, "agent.schedule": "constant"}), "whole")
    run = runs.train(config.changed({"agent.schedule": "constant"}), "here")
    runs.export(run)
    verdict = runs.evaluate(run)
    assert "has changed" not in caplog.text
    mesh = next(Path("my robot/assets").glob("trunk.*"))
    mesh.write_bytes(mesh.read_bytes() + b"\n")
    run.config()
    assert f"{mesh.name} has changed since training" in caplog.text
    robot.write_text(robot.read_text() + "\n")
    assert run.config().task.robot["file"] == robot
    assert "go1.xml has changed since training" in caplog.text

    shutil.rmtree("my robot/assets")
    run = Run(shutil.move("here", "there"))
    assert runs.evaluate(run) == verdict
    shutil.rmtree("my robot")
    runs.resume(run, 3)
    assert "go1.xml is not there, so the run's copy of the robot is used" in caplog.text
    assert_same_checkpoint("there", "whole")
    assert str(robot) in run.config_file.read_text()
    assert str(Path(gaitway.__file__).parent) not in run.config_file.read_text()

    shutil.rmtree("there/robot")  # as in a run of the first release
    code, _, err = cli("eval", "there")
    assert (code, err.count("\n")) == (2, 1)
    assert f"{robot} is not there" in err
    assert "robot.file in there/config.yaml" in err


TETRAHEDRON = "v 0 0 0\nv {0} 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
MJCF = """<mujoco><compiler meshdir="{meshdir}"/><include file="{include}"/>
<asset><mesh name="a" file="a.obj"/><mesh name="b" file="{home}/far/a.obj"/></asset></mujoco>"""
STRIPPED = MJCF.replace("<compiler", '<compiler strippath="true"').replace('"a.obj', '"x/a.obj')
BODY = """<mujoco><worldbody><body><joint/>
<geom type="mesh" mesh="a"/><geom type="mesh" mesh="b"/></body></worldbody></mujoco>"""
URDF = """<robot name="r"><link name="base">
<collision><geometry><mesh filename="package://bot/meshes/a.obj"/></geometry></collision>
<collision><geometry><mesh filename="file://{home}/far/a.obj"/></geometry></collision>
</link></robot>"""


@pytest.mark.parametrize(
    ("name", "text", "meshdir", "include"),
    [
        ("a.xml", MJCF, "../meshes", "parts/body.xml"),
        ("a.mjcf", MJCF, "{home}/bot/meshes", "{home}/bot/model/parts/body.xml"),
        ("a.xml", MJCF, "../../../hôme/bot/meshes", "../model/parts/body.xml"),
        ("a.xml", STRIPPED, "../meshes", "parts/body.xml"),
        ("a.urdf", URDF, "", ""),
    ],
    ids=["relative", "absolute", "roundabout", "stripped", "urdf"],
)
def test_a_robots_copy_is_the_same_model_without_the_originals(
    tmp_path, name, text, meshdir, include
):
    def compiled(file):
        model = read_robot(file).spec.compile()
        return np.r_[model.mesh_vert.ravel(), model.body_mass, model.geom_pos.ravel()].tolist()

    def put(file, content):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return file

    home = tmp_path / "hôme"
    text = text.format(home=home, meshdir=meshdir, include=include).format(home=home)
    put(home / "bot/meshes/a.obj", TETRAHEDRON.format(1).encode())
    put(home / "far/a.obj", TETRAHEDRON.format(2).encode())
    put(home / "bot/model/parts/body.xml", BODY.encode())
    file = put(home / "bot/model" / name, text.encode())
    original = compiled(file)
    copies = [put(tmp_path / "copy" / place, data) for place, data in portable(file).values()]
    shutil.rmtree(home)
    mujoco.mj_clearCache(mujoco.mj_getCache())
    assert compiled(copies[0]) == original


@pytest.mark.parametrize("task", ["velocity", "cartpole-direct", "gym:CartPole-v1"])
def test_more_envs_than_fit_are_refused_before_they_are_made(cli, task):
    code, out, err = cli("train", task, "--num-envs", 10**12, "--device=cpu")
    assert (code, out, err.count("\n"), list(Path().iterdir())) == (2, "", 1, [])
    assert "1,000,000,000,000 envs need about" in err


def test_envs_that_fit_without_their_samples_are_refused(tmp_path, monkeypatch):
    (tmp_path / "memory").mkdir()
    limit = str(psutil.Process().memory_info().rss + 200 * 2**20)
    for name in "memory.max", "memory/memory.limit_in_bytes":
        (tmp_path / name).write_text(limit)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    with pytest.raises(InputError, match=r"agent\.num_envs: the learner's 1,000,000 samples need"):
        runs.train(small(agent={"num_envs": 10_000, "horizon": 100}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_update_that_works_in_parts_is_not_counted_as_a_whole(monkeypatch):
    """Measured: 4,300 bytes a sample at the peak."""
    agent = {"num_envs": 10, "horizon": 100, "hidden": [512], "minibatches": 1}
    config = small("cartpole-direct", agent=agent)
    with config.make_env() as env:
        monkeypatch.setattr("gaitway.runs.memory.free_bytes", lambda: 4_500_000)
        check_learner_fits(config, env)
        monkeypatch.setattr("gaitway.runs.memory.free_bytes", lambda: 4_000_000)
        with pytest.raises(InputError, match="1,000 samples need"):
            check_learner_fits(config, env)


def test_a_link_in_a_run_does_not_lead_a_write_out_of_it(tmp_path):
    (mine := tmp_path / "mine").write_text("mine")
    (tmp_path / f".eval.json.{os.getpid()}.partial").symlink_to(mine)
    Run.write(tmp_path / "eval.json", b"{}")
    assert (mine.read_text(), (tmp_path / "eval.json").read_text()) == ("mine", "{}")


def held():
    """Threads, open files, and live objects, which unlike resident memory have no noise."""
    gc.collect()
    process = psutil.Process()
    return np.array([process.num_threads(), process.num_fds(), len(gc.get_objects())])


def test_a_long_run_holds_nothing_more_at_its_end(tmp_path):
    marks = []

    def watch(progress):
        if progress.iteration in (50, 200):
            marks.append((held(), psutil.Process().memory_info().rss))

    agent = TINY | {"iterations": 200, "eval_every": 25, "save_seconds": 0.2, "num_envs": 256}
    runs.train(small("cartpole", agent=agent, episode_seconds=0.1), tmp_path, watch)
    (first, before), (last, after) = marks
    assert (last - first <= [0, 0, 100]).all()  # less than one object an iteration
    assert after - before < 10 * 2**20


def test_envs_that_are_made_and_closed_leave_nothing_even_if_they_are_kept():
    def use():
        with gaitway.make("cartpole", 4096, overrides={"physics.threads": 3}) as env:
            env.step(torch.zeros(4096, 1))
        return env

    for _ in range(5):
        use()
    first, before = held(), psutil.Process().memory_info().rss
    kept = [use() for _ in range(3)]
    assert (held() - first)[:2].tolist() == [0, 0]
    del kept
    for _ in range(15):
        use()
    assert (held() - first <= [0, 0, 14]).all()
    assert psutil.Process().memory_info().rss - before < 25 * 2**20  # 15 of them take 45


def test_a_checkpoint_from_a_gpu_resumes_where_there_is_none(tmp_path, monkeypatch):
    config = small(agent=TINY | {"iterations": 2})
    runs.train(config, tmp_path / "whole")
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:7")
        run = runs.train(config.changed({"agent.iterations": 1}), tmp_path / "run")
    assert b"cuda:7" in run.checkpoint_file.read_bytes()
    run.config_file.write_text(run.config_file.read_text().replace(": cpu", ": cuda:7"))
    with pytest.raises(InputError, match='"cuda:7" is not available'):
        runs.resume(run, 2)
    runs.resume(run, 2, sim_device="cpu")
    assert_same_checkpoint(run.path, tmp_path / "whole")


def test_a_robot_file_that_is_too_large_or_too_deep_is_refused(mjcf):
    file = mjcf(f"<worldbody>{'<body>' * 500}{'</body>' * 500}</worldbody>")
    with pytest.raises(InputError, match="too deep"):
        read_robot(file)
    os.truncate(file, 64 * 2**20 + 1)
    with pytest.raises(InputError, match="at most 64 MiB"):
        read_robot(file)
