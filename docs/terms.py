"""Writes `terms.md` from the terms' signatures and docstrings. `make docs` runs it."""

import inspect
import json
from pathlib import Path

from gaitway import Robot, terms
from gaitway.config.term import REQUIRED, settings_of

PAGE = Path(__file__).with_suffix(".md")
HEAD = """\
# Built-in terms

<!-- Written by `make docs`, from docs/terms.py and the terms' docstrings. -->

These are in `gaitway.terms`, and a config file names them bare, as `func: joint_vel_l2`. A setting
shown with no default must be given. A range is `[low, high]`, and is drawn from uniformly. `Robot`
is described with [tasks](tasks.md#robots), `Quadruped` and `Biped` with [velocity](velocity.md),
and `Arm` with [manipulation](manipulation.md#your-arm). All terms are written to be [captured in a
CUDA graph](contract.md#steps-on-a-gpu).
"""
# By title: the modules under `gaitway` whose terms it lists, and what holds for all of them.
SECTIONS = {
    "Actions": (
        ["terms.actions", "terms.task_space"],
        """\
`bound` is the action space: the policy's output is clipped to plus and minus it. `scale`, `offset`
and `clip` are one value or values by joint pattern, and `clip` is in the target's units. With
`smoothing`, a target keeps that share of the last one. An episode's first "last one" is the default
pose or, for `DeltaQposTerm` and `EefPoseTerm`, where the joints start. Positions are measured at
the start of a step.""",
    ),
    "Commands": (["terms.commands"], ""),
    "Observations": (
        ["terms.observations", "terms.cameras"],
        "Those of a `Camera` are [images](cameras.md#image-terms).",
    ),
    "Rewards and metrics": (["terms.rewards"], "A cost takes a negative weight."),
    "Terminations": (["terms.terminations"], ""),
    "Events": (["terms.events"], ""),
    "Randomisation": (
        ["terms.randomization"],
        """\
These are events too. Each starts from the model's own value, so none compounds, and of two that set
one parameter the later wins. As interval events they also draw at each reset. A DC motor's
`effort_limit` is the one thing that its strength leaves as it is. A geom's friction is given to its
`<pair>`s too.""",
    ),
    "Curricula": (["terms.curricula"], ""),
    "Points": (
        ["terms.points"],
        """\
A point is named as an object, as a command that is a position, or as a site or body of the robot.
These serve as observations, rewards, metrics or, if they give booleans, terminations.""",
    ),
    "Goals and objects": (
        ["terms.manipulation"],
        "The commands, the reset event and the measures of [manipulation](manipulation.md).",
    ),
    "Terrain": (["terms.terrain"], "An observation, a reset event and a curriculum."),
    "Gymnasium's running tasks": (
        ["terms.running"],
        "[`ant` and `humanoid`](running.md) are made of these.",
    ),
    "Sensors": (
        ["sim.contact", "sim.camera", "sim.record"],
        "`Camera` has [its own page](cameras.md).",
    ),
    "Scenery": (["sim.objects", "sim.terrain"], "These go under a task's `objects`."),
    "Verdicts": (["managers.task"], "These go under a task's `solved`."),
}


def row(name, term):
    settings = ", ".join(
        f"`{key}`" if setting.default is REQUIRED else f"`{key}={json.dumps(setting.default)}`"
        for key, setting in settings_of(term).items()
    )
    cells = f"`{name}`", settings, " ".join(term.__doc__.split())
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def text():
    rows = {f"gaitway.{module}": "" for modules, _ in SECTIONS.values() for module in modules}
    for name in sorted(terms.__all__, key=str.lower):
        term = getattr(terms, name)
        if not (inspect.isclass(term) and issubclass(term, Robot)):
            rows[term.__module__] += row(name, term)
    page = HEAD
    for title, (modules, prose) in SECTIONS.items():
        page += f"\n## {title}\n\n" + f"{prose}\n\n" * bool(prose)
        page += "| Term | Settings | Meaning |\n|---|---|---|\n"
        page += "".join(rows[f"gaitway.{module}"] for module in modules)
    return page


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
