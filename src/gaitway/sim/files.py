"""Reading a robot's file, in whichever format it is."""

from pathlib import Path
from typing import NamedTuple

import mujoco

from gaitway.errors import InputError
from gaitway.sim.mjcf import read_mjcf
from gaitway.sim.urdf import build_spec, read_urdf

MOST_BYTES = 64 * 2**20


class RobotFile(NamedTuple):
    spec: mujoco.MjSpec
    notes: list[str]
    """What was repaired, guessed or left out."""
    is_urdf: bool


def read_robot(file: Path, visuals: bool = False) -> RobotFile:
    """MJCF or URDF, by content. A URDF's `visuals` are slow to read, and only needed to draw it."""
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    if file.stat().st_size > MOST_BYTES:
        raise InputError(f"{file}: a robot's file may be at most {MOST_BYTES >> 20} MiB")
    if (robot := read_urdf(file)) is None:
        return RobotFile(read_mjcf(file), [], is_urdf=False)
    return RobotFile(*build_spec(robot, file, visuals), is_urdf=True)
