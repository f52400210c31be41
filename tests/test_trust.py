"""Opening a run executes nothing that it names, unless it is trusted."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
from run_helpers import small

from gaitway import InputError, register, runs
from gaitway.config import apply, dump_yaml, read_config
from gaitway.errors import UntrustedError
from gaitway.runs import Run
from gaitway.tasks.loading import load_task

FIXTURES = Path(__file__).parent / "fixtures"
NOISY = """
from pathlib import Path
from gaitway.tasks.cartpole import cartpole as task

Path("it ran").touch()

def still(env):
    return env.robot.joint_vel().square().sum(1)
"""


@pytest.mark.parametrize(
    ("fixture", "changes", "place"),
    [
        ("ant", {"task": "noisy.py:task"}, "task"),
        ("ant", {"task": "noisy:task"}, "task"),
        ("ant", {"rewards.x": {"func": "noisy.py:still", "weight": 1}}, "rewards.x.func"),
        ("ant", {"metrics.x": {"func": "noisy:still", "params": {}}}, "metrics.x.func"),
        ("ant", {"metrics": {"x": {"func": "noisy:still", "params": {}}}}, "metrics.x.func"),
        ("ant", {"metrics.x.func": "gaitway.tasks.files:Path"}, "metrics.x.func"),
        ("ant", {"metrics.x.func": "rewards.torch.abs"}, "metrics.x.func"),
        ("ant", {"solved": {"func": "gaitway.cli.main:main"}}, "solved.func"),
        ("ant", {"agent": {"rsl_rl": {"actor": {"class_name": "noisy.still"}}}}, "class_name"),
        ("gym", {"env": {"weights": "run/pickle"}}, "env.weights"),
        ("gym", {"task": "gym:noisy:Pendulum-v1"}, "task"),
        ("gym", {"id": "noisy:Pendulum-v1"}, "id"),
        ("gym", {"env": {"wrappers": ["noisy:still"]}}, "env.wrappers"),
    ],
)
def test_code_that_a_run_names_is_refused_unread(cli, fixture, changes, place):
    run = Run(shutil.copytree(FIXTURES / "format-1-tasks" / fixture, "run"))
    for folder in Path(), run.path:
        (folder / "noisy.py").write_text(NOISY)
    sys.path.append(str(Path.cwd()))
    run.config_file.write_text(dump_yaml(read_config(run.config_file) | changes))
    code, out, err = cli("eval", "run")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert f"{place}: '" in err
    assert "add --trust" in err
    assert not Path("it ran").exists()


def test_ones_own_code_needs_the_flag_only_to_reopen_a_run(cli):
    Path("mine.py").write_text(NOISY)
    code, out, _ = cli("train", "mine.py:task", "--iterations=1", "--num-envs=4", "--out=a run")
    assert code == 0
    assert "gaitway resume 'a run' --trust --iterations 2" in out
    assert [cli(verb, "a run")[0] for verb in ("eval", "export", "resume")] == [2, 2, 2]
    shutil.rmtree("a run/checkpoints")
    assert cli("eval", "a run", "--trust")[0] == 0


def test_the_working_folder_is_not_searched_for_modules_unless_trusted(cli):
    cli("eval", ".")
    assert str(Path.cwd()) not in sys.path
    cli("eval", ".", "--trust")
    assert str(Path.cwd()) in sys.path


def test_a_registered_task_keeps_its_own_terms_and_gets_no_others(tmp_path):
    gift = {"func": "samples:constant", "weight": 1}
    register("gifted")(lambda: apply(load_task("cartpole"), {"rewards.gift": gift}))
    run = Run(runs.train(small("gifted"), tmp_path).path)
    assert run.config().task.rewards["gift"].name == "constant"
    run.config_file.write_text(run.config_file.read_text().replace(":constant", ":age"))
    with pytest.raises(UntrustedError, match="samples:age"):
        run.config()


class _Touches:
    def __reduce__(self):
        return Path.touch, (Path("it ran"),)


def test_a_pickled_checkpoint_is_never_loaded_even_if_trusted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = Run(shutil.copytree(FIXTURES / "format-1-learners" / "sb3-ppo", "run"), trust=True)
    torch.save({"format": 1, "learner": _Touches()}, run.checkpoint_file)
    with pytest.raises(InputError, match="not a checkpoint from gaitway"):
        runs.export(run)
    assert not Path("it ran").exists()
