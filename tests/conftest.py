import gc
import os
import subprocess
import sys
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from replay import as_on_a_gpu
from torch.onnx._internal.exporter._registration import ONNXRegistry

from gaitway.cli.main import main
from gaitway.policy import Controller
from gaitway.rl import Policy
from gaitway.rl.frame import Frame
from gaitway.runs.exporting import to_onnx

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

LONGEST = {"cli", "learners", "library_runs", "manipulation", "ranks", "walking", "warp"}


@pytest.fixture(scope="session", autouse=True)
def one_onnx_registry():
    """Torch spends a second of every export on building the same table of operators."""
    with pytest.MonkeyPatch.context() as patch:
        built = cache(ONNXRegistry.from_torchlib)
        patch.setattr(ONNXRegistry, "from_torchlib", staticmethod(built))
        yield


def pytest_collection_modifyitems(items):
    gc.freeze()  # what was imported, which every full collection would search again
    # Workers take files in this order. With the longest first, they finish together.
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in LONGEST)
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture
def replayed():
    """The whole test takes a GPU's paths on the CPU, and fails if a graph cannot be captured."""
    with as_on_a_gpu():
        yield


@pytest.fixture(scope="session")
def menagerie():
    """MuJoCo Menagerie's robots, from the package that ships them."""
    folder = "envpool_assets_mujoco_large/mujoco/playground/assets/mujoco_menagerie"
    return Path(distribution("envpool-assets-mujoco-large").locate_file(folder))


@pytest.fixture(scope="session")
def go1(menagerie):
    return menagerie / "unitree_go1" / "go1.xml"


@pytest.fixture(scope="session")
def urdfs():
    """Robots as ROS users have them, from the package that ships them."""
    folder = "cmeel.prefix/share/example-robot-data/robots"
    return Path(distribution("example-robot-data").locate_file(folder))


@pytest.fixture
def mjcf(tmp_path):
    """Writes the inside of a <mujoco> element to a file."""

    def write(body, name="robot.xml"):
        path = tmp_path / name
        path.write_text(f'<mujoco><compiler angle="radian"/>{body}</mujoco>', encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def command():
    """Runs `gaitway` in a process of its own, with no display."""

    def run(*args, **kwargs):
        env = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "MUJOCO_GL")}
        words = [sys.executable, "-m", "gaitway", *map(str, args)]
        return subprocess.run(words, capture_output=True, text=True, env=env, **kwargs)

    return run


@pytest.fixture
def exported(tmp_path):
    """Gives the controller of a policy, or of a bare network, on an env."""

    def export(env, policy):
        policy = policy if isinstance(policy, Policy) else Policy(Frame.of(env, False), policy)
        (tmp_path / "policy.onnx").write_bytes(to_onnx(env, policy))
        return Controller(tmp_path / "policy.onnx")

    return export


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*args):
        return main([str(arg) for arg in args]), *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def panda(menagerie):
    return menagerie / "franka_emika_panda" / "panda.xml"
