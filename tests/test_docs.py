"""The docs' examples run, and their lists are complete."""

import dataclasses
import re
import runpy
from pathlib import Path

import pytest

from gaitway import Agent, terms
from gaitway.config import Grpo, Sac
from gaitway.config.term import settings_of

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
EXAMPLES = {
    f"{name} {index}": code
    for name, text in PAGES.items()
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
}


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_an_example_runs_and_its_assertions_hold(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "assert " in EXAMPLES[name]
    exec(compile(EXAMPLES[name], name, "exec"), {"__name__": "example"})


def test_the_table_of_tasks_is_current():
    written = runpy.run_path(str(ROOT / "docs" / "catalog.py"))["text"]()
    assert PAGES["catalog.md"] == written, "run: make docs"


def test_the_control_loop_shown_is_the_one_tested():
    assert (ROOT / "examples" / "drive.py").read_text() in PAGES["deploy.md"]


@pytest.mark.parametrize(
    "name", sorted(set(terms.__all__) - {"Arm", "Biped", "Quadruped", "Robot"})
)
def test_every_term_is_listed_with_its_settings(name):
    (row,) = (line for line in PAGES["terms.md"].splitlines() if line.startswith(f"| `{name}`"))
    assert re.findall(r"`(\w+)`", row.split("|")[2]) == list(settings_of(getattr(terms, name)))


def test_every_learner_setting_is_explained():
    for kind, page in (Agent, "training.md"), (Sac, "libraries.md"), (Grpo, "training.md"):
        assert [f.name for f in dataclasses.fields(kind) if f"`{f.name}`" not in PAGES[page]] == []
