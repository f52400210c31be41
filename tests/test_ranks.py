"""Several processes. They are slow to start, so each launch serves many tests."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from rank_jobs import ONE_STEP, SHARED, config_of
from run_helpers import assert_same_checkpoint, logged, scalars, small
from samples import near

from gaitway import ranks, runs
from gaitway.env import Summary
from gaitway.env.tree import leaves
from gaitway.runs import Run
from gaitway.runs.sharing import merged

JOBS = Path(__file__).with_name("rank_jobs.py")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
GROWN = [(library, algo) for library, algo in SHARED if library != "skrl" and algo != "grpo"]

# Two machines, each with nothing but its end of one cable.
TWO_MACHINES = """
set -e
unshare -n sleep 600 & far=$!
trap "kill $far" EXIT
while [ "$(readlink /proc/$far/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.02; done
ip link add cable type veth peer name cable netns $far
machine='ip link set lo up && ip address add 10.7.0.$((RANK + 1))/24 dev cable &&
    ip link set cable up && exec "$@"'
export WORLD_SIZE=2 MASTER_ADDR=10.7.0.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=cable
RANK=1 nsenter -t $far -n sh -c "$machine" sh "$@" & second=$!
RANK=0 sh -c "$machine" sh "$@"
wait $second
"""


@contextmanager
def started(words, **variables):
    env = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin", "OMP_NUM_THREADS": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    words = list(map(str, words))
    with subprocess.Popen(words, env=env | variables, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)


def torchrun(*words):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"
    return started([*TORCHRUN, *options, *words], GLOO_SOCKET_IFNAME=socket.if_indextoname(1))


def results(launch, folder):
    with launch as process:
        err = process.communicate(timeout=600)[1]
    assert process.returncode == 0, err
    return folder, *(torch.load(folder / f"{rank}.pt", "cpu") for rank in (0, 1))


@pytest.fixture(scope="module")
def gloo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    for library, algo in GROWN:
        runs.train(config_of(library, algo), folder / f"alone-{library}-{algo}")
    jobs = "basics", "learners", "growth", "refusals"
    return results(torchrun(JOBS, folder, "cpu", *jobs), folder)


@pytest.fixture(scope="module")
def namespaces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("namespaces")
    words = "unshare", "-rn", "sh", "-c", TWO_MACHINES, "sh", sys.executable, JOBS
    return results(started([*words, folder, "cpu", "basics"]), folder)


@pytest.fixture(scope="module")
def nccl(tmp_path_factory):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    folder = tmp_path_factory.mktemp("nccl")
    return results(torchrun(JOBS, folder, "cuda", "basics", "learners"), folder)


NCCL = pytest.param("nccl", marks=pytest.mark.gpu)


@pytest.fixture(params=["gloo", "namespaces", NCCL])
def pair(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["gloo", NCCL])
def with_libraries(request):
    return request.getfixturevalue(request.param)


def moments(actor):
    return [actor[f"normalizer.{name}"].item() for name in ("mean", "variance", "count")]


def test_the_normaliser_is_of_all_processes_and_a_resume_does_not_double_it(pair):
    folder, first, _ = pair
    assert moments(first["first"]) == [1, 1, 4]
    checkpoint = Run(folder / "level").load_checkpoint()
    assert moments(checkpoint["learner"]["actor"]) == [1, 1, 8]
    assert [set(other["learner"]) for other in checkpoint["others"]] == [{"generator"}]


def test_starts_differ_weights_end_equal_and_one_process_writes(pair):
    folder, first, second = pair
    assert (first["start"][:, None] != second["start"]).all()
    for part in "actor", "critic":
        before, ours, theirs = (
            dict(leaves(state[part])) for state in (first["before"], first["end"], second["end"])
        )
        assert all(torch.equal(ours[name], theirs[name]) for name in ours)
        assert not any(torch.equal(ours[name], before[name]) for name in ours if "weight" in name)
    assert first["writes"] > second["writes"] == 0
    assert len(list((folder / "episodes" / "events").iterdir())) == 1


def test_the_averaged_gradient_is_that_of_one_process_with_all_the_samples(pair):
    _, first, second = pair
    samples = {
        name: torch.cat([x, second["samples"][name]], 0 if name.endswith("_state") else 1)
        for name, x in first["samples"].items()
    }
    config = small(agent={"num_envs": 16}, **ONE_STEP)
    with config.make_env() as env:
        trainer = config.make_trainer(env)
        trainer.load_state_dict(first["before"])
        trainer.update(samples)
    for name in "actor_optimizer", "critic_optimizer":
        # After one step, Adam's mean is a tenth of the gradient.
        expected = 10 * trainer.state_dict()[name]["mean"]
        assert expected.abs().max() > 1e-2
        for found in first, second:
            assert (10 * found["after"][name]["mean"]).tolist() == near(expected.tolist())


def test_episodes_of_all_processes_count_alike(pair):
    """Rank 0 ends four, of one step, that earn 0. Rank 1 ends two, of two steps, that earn 4."""
    events = pair[0] / "episodes" / "events"
    tags = "episode/count", "episode/length", "episode/return", "reward/level", "ending/time_out"
    assert [scalars(events, tag)[0] for tag in tags] == near([6, 8 / 6, 8 / 6, 8 / 6, 6])


def test_a_process_that_ended_no_episode_leaves_the_means_alone():
    nan = float("nan")
    none = Summary(0, nan, nan, {"a": nan}, {"b": nan}, {"fell": 0})
    some = Summary(2, 1.0, 5.0, {"a": 1.0}, {"b": 3.0}, {"fell": 2})
    assert merged([none, some]) == some
    assert merged([none, none]).episodes == 0


OWN = re.compile(
    r"generator|states|\w+_state|.*\.rnn_states|.*\.dones|replay|alg._(returns|noise.*)"
)


@pytest.mark.parametrize(("library", "algo"), SHARED)
def test_each_learner_stays_equal_stops_together_and_resumes(with_libraries, library, algo):
    folder, first, second = with_libraries
    whole, parts = (folder / f"{library}-{algo}-{kind}" for kind in ("whole", "parts"))
    for found in first, second:
        assert found[f"{library}-{algo}"].startswith("Saved after iteration 2.")
    (other,) = Run(whole).load_checkpoint()["others"]  # which has only what differs from rank 0's
    assert [name for name in other["learner"] if not OWN.fullmatch(name)] == []
    assert logged(parts, "time/steps_per_second") == [1, 2, 3, 4]
    if Run(whole).config().sim_device == "cpu":
        assert_same_checkpoint(whole, parts)


@pytest.mark.parametrize(
    ("library", "names", "expected"),
    [
        ("rsl_rl", r"obs_normalizer\.(_mean|_var|count)", [1, 1, 4]),
        # These start from one sample of mean 0 and variance 1.
        ("rl_games", r"\.running_mean_std\.(running_mean|running_var|count)", [0.8, 1.16, 5]),
        ("skrl", r"(observation|state)_preprocessor\.", [0.8, 1.16, 5]),
    ],
)
def test_each_librarys_normalisers_are_of_all_processes(with_libraries, library, names, expected):
    for found in with_libraries[1:]:
        values = [x.item() for name, x in leaves(found[library]) if re.search(names, name)]
        assert values == near(expected * 2)  # the actor's and the critic's


def test_rank_0_evaluates_and_the_best_checkpoint_has_every_process(gloo):
    run = Run(gloo[0] / "gaitway-ppo-whole")
    best = run.load_checkpoint(best=True)
    assert [best["score"]] == near(scalars(run.events_folder, "eval/return"))
    assert len(best["others"]) == 1


@pytest.mark.parametrize(("library", "algo"), GROWN)
def test_a_run_goes_from_one_process_to_two_and_back(gloo, library, algo):
    run = Run(gloo[0] / f"alone-{library}-{algo}")
    checkpoint = run.load_checkpoint()
    (other,) = checkpoint["others"]
    assert (checkpoint["env"]["state"] != other["env"]["state"]).all()
    assert [name for name in other["learner"] if not OWN.fullmatch(name)] == []
    runs.resume(run, 6)
    checkpoint = run.load_checkpoint()
    counts = {
        x.item() for name, x in leaves(checkpoint["learner"]) if re.search(r"actor.*\.count", name)
    }
    assert "others" not in checkpoint
    assert counts == (set() if library == "rl_games" else {(4 + 2 + 1) * 8 * 4})


def test_each_process_takes_half_of_the_cores(gloo):
    half = max(ranks.cores() // 2, 1)
    assert gloo[1]["threads"] == gloo[2]["threads"] == [min(half, 8), half]


def test_what_cannot_be_shared_is_refused_in_every_process(gloo):
    folder, first, second = gloo
    assert first["refusals"] == second["refusals"]
    assert not (folder / "refused").exists()
    for name, message in {
        "sb3": "sb3 cannot share its ppo between processes",
        "torchrl": "choose one of these: gaitway, rsl_rl, rl_games, skrl",
        "rl_games": "rl_games cannot share its sac",
        "early stop": "agent.skrl.kl_threshold: would end an epoch in one process",
        "unequal": "agent.epochs: is 1 in rank 0 and 2 in rank 1",
        "one gpu": 'rl_device: give "cuda"',
    }.items():
        assert message in first["refusals"][name]


def said(err):
    """Without torchrun's own report."""
    assert not re.search(r'File ".*gaitway[/\\](cli|runs|rl)', err), err
    return re.findall(r"^(?:error:|Interrupted\.).*", err, re.MULTILINE)


def test_the_command_saves_when_stopped_survives_a_dead_rank_and_finishes(tmp_path):
    run, gaitway = Run(tmp_path / "run"), ("-m", "gaitway")
    words = "train", "cartpole-direct", "--num-envs=8", "--iterations=100000", "--device=cpu"
    with torchrun(*gaitway, *words, "agent.save_seconds=0", "--out", run.path) as process:
        lines = [process.stdout.readline() for _ in range(3)]
        process.terminate()
        err = process.communicate(timeout=60)[1]
    assert lines[1] == "The env is on cpu and the learner on cpu, in each of 2 processes\n"
    saved = run.load_checkpoint()["learner"]["iteration"]
    (message,) = said(err)
    assert message.startswith(f"Interrupted. Saved after iteration {saved}.")
    assert logged(run.path, "loss/value") == list(range(1, saved + 1))

    with torchrun(*gaitway, "resume", run.path) as process:
        assert process.stdout.readline().startswith("Resuming")
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(children[-1]), signal.SIGKILL)
        err = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    (message,) = said(err)
    assert message.startswith("error: lost contact with another process")

    total = run.load_checkpoint()["learner"]["iteration"] + 2
    with torchrun(*gaitway, "resume", run.path, f"--iterations={total}") as process:
        out, err = process.communicate(timeout=120)
    assert (process.returncode, out.count("Wrote"), out.count("PASSED")) == (0, 2, 1), err
    assert run.load_checkpoint()["learner"]["actor"]["normalizer.count"] == total * 2 * 8 * 48


def test_what_one_process_finds_wrong_is_the_one_message(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with torchrun("-m", "gaitway", "train", "cartpole-direct", "--out", tmp_path) as process:
        out, err = process.communicate(timeout=60)
    (message,) = said(err)
    assert "a run is never overwritten" in message
    assert (out, [file.name for file in tmp_path.iterdir()]) == ("", ["notes.txt"])


def test_a_world_size_with_no_launcher_is_explained(cli, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    code, _, err = cli("train", "cartpole")
    assert (code, err.count("\n")) == (2, 1)
    assert "start this with torchrun" in err
