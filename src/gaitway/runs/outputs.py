"""Files that a command writes outside a run, where the user may have something else."""

from pathlib import Path

from gaitway.errors import InputError

_ENDS = 4096  # bytes at each end of a file, in which its mark is looked for


def mark_of(command: str) -> str:
    """What a file from this command carries, by which the command knows its own."""
    return f"Written by gaitway {command}"


def check_replaceable(file: Path, command: str, force: bool) -> None:
    """Without `force`, `file` must be new, or one that `command` wrote."""
    if not file.parent.is_dir():
        raise InputError(f"cannot write {file}: there is no folder {file.parent}")
    if not file.exists():
        return
    if not file.is_file():
        raise InputError(f"{file} is not a file. Give another name")
    if force:
        return
    with file.open("rb") as stream:
        start = stream.read(_ENDS)
        stream.seek(max(file.stat().st_size - _ENDS, 0))  # an MP4's comment is at its end
        if mark_of(command).encode() not in start + stream.read():
            raise InputError(
                f"{file} exists, and gaitway {command} did not write it. "
                "Give another name, or add --force"
            )
