"""Imports go one way, as the table in docs/architecture.md says."""

import ast
import re
from pathlib import Path

import pytest

import gaitway

SOURCE = Path(gaitway.__file__).parent
PAGE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
ALLOWED = {
    package: set(re.findall(r"`(\w+)`", below))
    for package, below in re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", PAGE, re.MULTILINE)
}
LEAVES = set(re.findall(r"`(\w+)`", re.search(r"the single files[^.]+", PAGE)[0]))


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_table_has_every_package_and_no_cycle():
    found = {path.stem for path in [*SOURCE.glob("[!_]*.py"), *SOURCE.glob("[!_]*/")]}
    assert found == {*ALLOWED, *LEAVES}
    for index, below in enumerate(ALLOWED.values()):
        assert below <= set(list(ALLOWED)[:index])


@pytest.mark.parametrize("package", [*ALLOWED, *sorted(LEAVES)])
def test_a_package_imports_only_those_below_it(package):
    files = [SOURCE / f"{package}.py"] if package in LEAVES else (SOURCE / package).rglob("*.py")
    names = {name for file in files for name in imports_of(file)}
    imported = {name.split(".")[1] for name in names if name.startswith("gaitway.")}
    assert imported - LEAVES - {package} <= ALLOWED.get(package, set())
