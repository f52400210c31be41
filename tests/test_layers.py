"""Imports go one way."""

import re
from pathlib import Path

import pytest

import gaitway

SOURCE = Path(gaitway.__file__).parent
LEAVES = {"errors", "rows", "signals", "policy", "ranks", "graphs", "garbage", "launches"}
ALLOWED = {
    "env": set(),
    "config": set(),
    "sim": {"config"},
    "managers": {"env", "config", "sim"},
    "terms": {"managers", "env", "config", "sim"},
    "tasks": {"terms", "managers", "env", "config", "sim"},
    "sources": {"env"},
    "rl": {"env", "config"},
    "runs": {"sources", "rl", "tasks", "managers", "env", "config", "sim"},
    "report": {"runs", "tasks", "config"},
    "play": {"runs", "tasks", "terms", "managers", "env", "config", "sim"},
    "bench": {"runs", "sources", "tasks", "managers", "env", "config", "sim"},
}


@pytest.mark.parametrize("package", [*ALLOWED, *sorted(LEAVES)])
def test_a_package_imports_only_those_below_it(package):
    files = [SOURCE / f"{package}.py"] if package in LEAVES else (SOURCE / package).rglob("*.py")
    text = "".join(file.read_text() for file in files)
    imported = set(
        re.findall(r"^\s*(?:from|import) gaitway(?:\.| import )(\w+)", text, re.MULTILINE)
    )
    assert imported - LEAVES - {package} <= ALLOWED.get(package, set())
