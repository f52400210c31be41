"""Finding the mesh files that a URDF names, without ROS."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from lxml import etree

_IN_PACKAGE = re.compile(r"(?:(?:package|model):/+([^/]+)|(?:file://)?\$\(find +([^)]+)\))/+(.*)")
_NEAR = 3  # how many of the folders above the file count as its surroundings


class MeshFinder:
    """`meshdir` is that of the file's `<mujoco>` element."""

    def __init__(self, file: Path, meshdir: str | None) -> None:
        # A link's own folder and its target's may each be the one in the package.
        self._lineages = [list(path.parents) for path in (file.resolve(), file.absolute())]
        self._near = [folder for lineage in self._lineages for folder in lineage[:_NEAR]]
        self._meshdir = None if meshdir is None else file.parent / meshdir
        self.guessed: dict[str, Path] = {}
        """Packages that were not found by name, and the folder that had their files."""

    def find(self, address: str) -> Path | None:
        address = address.replace("\\", "/")
        for spelling in dict.fromkeys([address, unquote(address)]):
            for path, guess in self._candidates(spelling):
                if found := _existing(path):
                    self.guessed |= guess
                    return found
        return None

    def remedy(self, address: str) -> str:
        if named := _IN_PACKAGE.fullmatch(address):
            package = named[1] or named[2]
            if folder := next(self._packages(package), None):
                return f"The package {package} is {folder}: put the mesh there, or correct its path"
            return f"Put the package {package} beside the URDF's own, or on ROS_PACKAGE_PATH"
        if "://" in address.removeprefix("file://"):
            return "Nothing is downloaded: save the mesh, and give its path from the URDF's folder"
        return "Put the mesh there, or give its path from the URDF's folder"

    def _candidates(self, address: str) -> Iterator[tuple[Path, dict[str, Path]]]:
        named = _IN_PACKAGE.fullmatch(address)
        package, rest = (named[1] or named[2], named[3]) if named else ("", address)
        rest = rest.removeprefix("file://")
        for folder in self._packages(package) if package else ():
            yield folder / rest, {}
        if self._meshdir:
            yield self._meshdir / rest, {}
            yield self._meshdir / Path(rest).name, {}
        for folder in self._near:
            yield folder / rest, {package: folder} if package else {}

    def _packages(self, name: str) -> Iterator[Path]:
        """The folders that may be the package, from the file's own to those installed."""
        above = [folder for lineage in self._lineages for folder in lineage]
        yield from (folder for folder in above if name in (folder.name, _package_name(folder)))
        yield from filter(os.path.isdir, (folder / name for folder in self._near))
        yield from self._listed.get(name, ())
        on_path = _folders("ROS_PACKAGE_PATH")
        yield from (folder for folder in on_path if folder.name == name)
        shares = [prefix / "share" for prefix in _folders("AMENT_PREFIX_PATH")]
        yield from filter(os.path.isdir, (folder / name for folder in on_path + shares + above))

    @cached_property
    def _listed(self) -> dict[str | None, list[Path]]:
        """By the name in their package.xml: the folders nearby, and those on ROS's path."""
        searches = [(folder, 1) for folder in dict.fromkeys(self._near)]
        searches += [(top, depth) for top in _folders("ROS_PACKAGE_PATH") for depth in range(4)]
        found: dict[str | None, list[Path]] = {}
        for top, depth in searches:
            for manifest in sorted(top.glob("*/" * depth + "package.xml")):
                found.setdefault(_package_name(manifest.parent), []).append(manifest.parent)
        return found


def _folders(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def _package_name(folder: Path) -> str | None:
    try:
        return etree.fromstring((folder / "package.xml").read_bytes()).findtext("name", "").strip()
    except (OSError, etree.XMLSyntaxError):
        return None


def _existing(path: Path) -> Path | None:
    """The file, also if its name has another case, which does not matter on Windows."""
    try:
        if path.is_file():
            return path
        alike = [
            other for other in path.parent.iterdir() if other.name.lower() == path.name.lower()
        ]
    except OSError:
        return None
    return alike[0] if len(alike) == 1 and alike[0].is_file() else None
