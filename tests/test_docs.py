"""The docs' examples run, their links resolve, and their lists are complete."""

import dataclasses
import re
import runpy
from pathlib import Path

import pytest

from gaitway import Agent
from gaitway.config import Grpo, Sac

ROOT = Path(__file__).parents[1]
FILES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PAGES = {page.name: page.read_text(encoding="utf-8") for page in FILES}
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


@pytest.mark.parametrize("name", ["catalog", "terms"])
def test_a_generated_page_is_current(name):
    written = runpy.run_path(str(ROOT / "docs" / f"{name}.py"))["text"]()
    assert PAGES[f"{name}.md"] == written, "run: make docs"


def test_the_tutorial_leads_to_a_controller_that_swings_the_pendulum_up(cli, command):
    page = PAGES["tutorial.md"]
    robot, task, loop = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    show, train, play = map(str.split, re.findall(r"^    gaitway (.*)", page, re.MULTILINE))
    assert len(task.splitlines()) <= 30
    Path("pendulum.xml").write_text(robot)
    Path("swing.py").write_text(task)
    assert "rewards.calm.weight" in cli(*show)[1]
    assert cli(*train)[1].endswith("\nPASSED\n")
    filmed = command(*play, "--video", "swing.gif", "--seconds", 0.1, "--size", "128x72")
    assert filmed.returncode == 0, filmed.stderr
    assert Path("swing.gif").read_bytes().startswith(b"GIF")
    exec(compile(loop, "tutorial.md", "exec"), {})


def anchors(file):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(file), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def prose(file):
    return re.sub(r"```.*?```", "", file.read_text(encoding="utf-8"), flags=re.DOTALL)


@pytest.mark.parametrize("page", FILES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert [
        x.name for x in ROOT.glob("docs/*.md") if f"(docs/{x.name})" not in PAGES["README.md"]
    ] == []


def test_the_control_loop_shown_is_the_one_tested():
    assert (ROOT / "examples" / "drive.py").read_text() in PAGES["deploy.md"]


def test_every_learner_setting_is_explained():
    for kind, page in (Agent, "training.md"), (Sac, "libraries.md"), (Grpo, "training.md"):
        assert [f.name for f in dataclasses.fields(kind) if f"`{f.name}`" not in PAGES[page]] == []
