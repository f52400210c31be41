"""A run's copy of its robot, for when the original has moved or is on another machine."""

import json
import logging
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from gaitway.config.values import plain
from gaitway.errors import InputError
from gaitway.managers import Task
from gaitway.runs.config import RunConfig
from gaitway.sim.copies import portable

_INDEX = "origin.json"


def keep_robot(config: RunConfig, folder: Path, write: Callable[[Path, bytes], None]) -> None:
    """A robot that comes with gaitway or Gymnasium needs no copy."""
    if (file := _file_of(config)) is None or plain(file) != str(file):
        return
    copies = portable(file)
    for place, content in copies.values():
        write(folder / "files" / place, content)
    origin = {
        "file": str(file),
        "checksums": {str(path): _checksum(path) for path in copies},
        "copy": f"files/{next(iter(copies.values()))[0].as_posix()}",
    }
    write(folder / _INDEX, json.dumps(origin, indent=2).encode())  # last, so the copy is whole


def with_robot_found(config: RunConfig, folder: Path) -> RunConfig:
    """`config`, on the copy in `folder` if the original, or a file that it needs, is gone."""
    if (file := _file_of(config)) is None:
        return config
    origin = _origin(folder / _INDEX)
    if origin.get("file") == str(file):
        copy, checksums = origin["copy"], origin["checksums"]
        if lost := next((path for path in checksums if not path.is_file()), None):
            _say(f"{lost} is not there, so the run's copy of the robot is used: {copy}")
            return config.changed({"robot.file": copy.absolute()})
        for path, checksum in checksums.items():
            if checksum not in (None, _checksum(path)):
                _say(f"{path} has changed since training. The robot as it was then is {copy}")
                break
    elif not file.is_file():
        raise InputError(
            f"the robot's file {file} is not there, and the run has no copy of it. "
            f"Give its new path as robot.file in {folder.with_name('config.yaml')}"
        )
    return config


def _file_of(config: RunConfig) -> Path | None:
    file = config.task.robot.values.get("file") if isinstance(config.task, Task) else None
    return file if isinstance(file, Path) else None


def _checksum(file: Path) -> int:
    return zlib.crc32(file.read_bytes())


def _origin(index: Path) -> dict[str, Any]:
    try:
        origin = json.loads(index.read_bytes())
        # An older index has the checksum of the robot's own file alone.
        sums = origin.get("checksums") or (
            dict.fromkeys(origin["needs"]) | {origin["file"]: origin["checksum"]}
        )
        checksums = {Path(path): checksum for path, checksum in sums.items()}
        copy = index.parent / origin["copy"]
        return {"file": origin["file"], "copy": copy, "checksums": checksums}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{index} is damaged. Delete it, to use the robot's own file") from None


@cache  # a command opens its run several times
def _say(message: str) -> None:
    logging.getLogger("gaitway").warning("%s", message)
