"""Reading MJCF, and compiling a model."""

from pathlib import Path

import mujoco

from gaitway.errors import InputError


def read_mjcf(file: Path) -> mujoco.MjSpec:
    """The model in an MJCF file, with a name for every body, joint, geom and tendon."""
    try:
        # MuJoCo goes by the ending, and knows only ".xml". Assets are still found beside the file.
        alias = str(file.with_suffix(".xml"))
        spec = mujoco.MjSpec.from_file(alias, include={alias: file.read_bytes()})
    except ValueError as error:
        raise InputError(f"{file} cannot be read as MJCF. {_one_line(error)}") from None
    for index, body in enumerate(spec.bodies):
        body.name = body.name or f"body{index}"
        for kind, elements in ("joint", body.joints), ("geom", body.geoms):
            for place, element in enumerate(elements):
                element.name = element.name or f"{body.name}_{kind}{place}_"
    for index, tendon in enumerate(spec.tendons):
        tendon.name = tendon.name or f"tendon{index}_"
    return spec


def compile_spec(spec: mujoco.MjSpec, file: Path) -> mujoco.MjModel:
    try:
        return spec.compile()
    except ValueError as error:
        raise InputError(f"{file} does not compile. {_one_line(error)}") from None


def names_of(model: mujoco.MjModel, kind: str) -> list[str]:
    """The names of a model's bodies, geoms, sites or sensors, by id."""
    return [getattr(model, kind)(index).name for index in range(getattr(model, f"n{kind}"))]


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
