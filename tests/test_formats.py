"""Run folders that earlier releases wrote. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import near

from gaitway import runs
from gaitway.policy import Controller

LEARNERS = Path(__file__).parent / "fixtures" / "format-1-learners"
TASKS = LEARNERS.with_name("format-1-tasks")


def test_a_run_of_format_1_evaluates_exports_and_resumes(tmp_path):
    run = runs.Run(
        shutil.copytree(Path(__file__).parent / "fixtures" / "format-1", tmp_path / "run")
    )
    recorded = json.loads(run.eval_file.read_text())
    assert runs.evaluate(run)["return"] == near(recorded["return"], 0.5)
    then = Controller(run.policy_file)
    now = Controller(runs.export(run))
    rng = np.random.default_rng(0)
    inputs = {name: rng.normal(size=(9, *shape)) for name, shape in then.input_shapes.items()}
    expected, found = (c(inputs, c.initial_state(9))["joint_target"] for c in (then, now))
    assert np.ptp(expected, axis=0).max() > 0.01
    assert found.ravel() == near(expected.ravel())
    runs.resume(run, 3)
    assert run.load_checkpoint()["learner"]["iteration"] == 3


@pytest.mark.parametrize("name", sorted(folder.name for folder in LEARNERS.iterdir()))
def test_each_learners_run_of_format_1_gives_its_controller_and_resumes(tmp_path, name):
    run = runs.Run(shutil.copytree(LEARNERS / name, tmp_path / "run"))
    config = run.config()
    with config.make_env() as env:
        trainer = config.make_trainer(env)
        run.restore(config, trainer, run.load_checkpoint())
    then = Controller(run.policy_file)
    shape = (9, *then.input_shapes["policy"])
    seen = np.random.default_rng(0).normal(size=shape).astype(np.float32) / 5
    expected = then({"policy": seen}, then.initial_state(9))["action"]
    assert trainer.policy()(torch.tensor(seen)).clamp(-1, 1).ravel().tolist() == near(
        expected.ravel()
    )
    runs.resume(run, 3)
    assert run.load_checkpoint()["learner"]["iteration"] == 3


@pytest.mark.parametrize("name", sorted(folder.name for folder in TASKS.iterdir()))
def test_each_kind_of_tasks_run_of_format_1_resumes(tmp_path, name):
    run = runs.Run(shutil.copytree(TASKS / name, tmp_path / "run"))
    before = run.load_checkpoint()["learner"]["actor"]["normalizer.count"]
    runs.resume(run, 2)
    assert run.load_checkpoint()["learner"]["iteration"] == 2
    assert run.load_checkpoint()["learner"]["actor"]["normalizer.count"] == 2 * before
