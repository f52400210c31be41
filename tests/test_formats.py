"""Run folders that earlier releases wrote. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

from samples import near

from gaitway import runs


def test_a_run_of_format_1_evaluates_exports_and_resumes(tmp_path):
    run = runs.Run(
        shutil.copytree(Path(__file__).parent / "fixtures" / "format-1", tmp_path / "run")
    )
    recorded = json.loads(run.eval_file.read_text())
    assert runs.evaluate(run)["return"] == near(recorded["return"], 0.5)
    runs.export(run)
    assert runs.evaluate(run)["return"] == near(recorded["return"], 0.5)
    runs.resume(run, 3)
    assert run.load_checkpoint()["learner"]["iteration"] == 3
