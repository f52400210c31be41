"""The report of one run."""

import math
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from gaitway.report.charts import Series, bar, chart, footfalls
from gaitway.report.curves import Curves
from gaitway.report.page import (
    badge,
    document,
    duration,
    grid,
    number,
    section,
    setting,
    table,
    tag,
)
from gaitway.report.record import ABSENT, Record, differences
from gaitway.runs import Run
from gaitway.tasks import walk_test

_VELOCITIES = {"Forward speed": "m/s", "Leftward speed": "m/s", "Yaw rate": "rad/s"}
_WALK_LIMITS = {
    "falls": (f"of {walk_test.TRIALS}", 0, walk_test.MOST_FALLS),
    "velocity_error": ("m/s", 0, walk_test.MOST_ERROR),
    "yaw_rate_error": ("rad/s", 0, walk_test.MOST_ERROR),
    "swing_time": ("s", walk_test.LEAST_SWING, math.inf),
}
_WALKS = {f"gaitway.tasks.{x}_test:{x}_test" for x in ("walk", "robust", "step")}
_UNITS = {"return": "per episode", "length": "steps per episode"}


def write_report(run: Run) -> Path:
    """Write `report.html` from what the folder holds now."""
    record = Record(run)
    curves = Curves([record])
    versions = " · ".join(f"{name} {version}" for name, version in record.versions.items())
    content = document(
        "report",
        f"{record.name}: {record.verdict}",
        _header(record),
        _verdict(record),
        section("Learning", "Means over all envs, with action noise.", curves.learning()),
        _walk(record.details["walk"]) if record.details.get("walk") else None,
        section("Reward terms", "Weighted, so they add up to the reward.", curves.rewards()),
        section("Why episodes ended", *_endings(record)),
        section("The task's measurements", "", curves.measurements()),
        _time(record),
        section("Settings that differ from the defaults", *_settings(record)),
        section("The learner", "", curves.learner()),
        tag("footer.note", versions),
    )
    run.write(run.report_file, content)
    return run.report_file


def _header(record: Record) -> Element:
    settings, agent = record.settings, record.settings["agent"]
    sim = settings.get("sim_device")
    learner = settings.get("rl_device") or sim
    facts = [
        str(settings.get("task")),
        record.learner,
        f"seed {settings.get('seed')}",
        f"{number(agent.get('num_envs'))} envs on {sim}, learner on {learner}",
        f"{record.iterations:,} of {number(agent.get('iterations'))} iterations",
        f"{number(record.steps)} env steps in {duration(record.seconds)}",
    ]
    return tag(
        "header", tag("h1", record.name, badge(record.verdict)), tag("p.note", " · ".join(facts))
    )


def _verdict(record: Record) -> Element | None:
    if not record.result:
        steps = [] if record.run.policy_file.is_file() else ["export"]
        commands = " && ".join(f"gaitway {step} RUN" for step in [*steps, "report"])
        return section("Verdict", "", tag("p", "There is none yet. Run: ", tag("code", commands)))
    limits = _WALK_LIMITS if record.settings.get("solved", {}).get("func") in _WALKS else {}
    tiles = []
    for name, value in record.measurements.items():
        unit, look = _UNITS.get(name), "b"
        if name in limits:
            unit, least, most = limits[name]
            unit += f", at least {least}" if least else f", at most {most}"
            look = "b.good" if value is not None and least <= value <= most else "b.bad"
        parts = tag("span", name), tag(look, number(value)), tag("span.note", unit)
        tiles.append(tag("div.card", *parts))
    note = "Of the exported policy.onnx, in fresh episodes."
    if record.trained_on:
        note += " Training went on after it was exported, so the curves reach further."
    return section("Verdict", note, tag("div.tiles", *tiles))


def _walk(walk: dict[str, Any]) -> Element | None:
    commanded, achieved, commands, velocity = (
        np.reshape(walk[name], (-1, 3))
        for name in ("commanded", "achieved", "commands", "velocity")
    )
    dt, seconds = walk["step_dt"], walk["seconds"]
    times = dt * np.arange(1, len(velocity) + 1)
    changes = np.linspace(0, seconds, len(commands) + 1).repeat(2)[1:-1]
    scatters, traces = [], []
    for axis, (name, unit) in enumerate(_VELOCITIES.items()):
        ends = np.array([-1, 1]) * walk_test.COMMAND_LIMITS[axis]
        dots = Series("", commanded[:, axis], achieved[:, axis], kind="dots")
        if len(dots.x):
            ideal = Series("", ends, ends, kind="guide")
            scatters.append(chart(name, f"achieved, {unit}", f"commanded, {unit}", [ideal, dots]))
        asked = Series("commanded", changes, commands[:, axis].repeat(2), kind="guide")
        actual = Series("actual", times, velocity[:, axis])
        traces.append(
            chart(name, unit, "seconds", [actual, asked], until=seconds, reach=ends, wide=True)
        )
    stances = {foot: (dt * np.array(spans)).tolist() for foot, spans in walk["stances"].items()}
    fall = f" It fell after {duration(len(velocity) * dt)}." if walk["fell"] else ""
    return section(
        "The walk test",
        "A dot is the mean velocity under one command, in a trial that had not fallen. "
        "The dashed line is perfect tracking."
        if scatters
        else "Every trial fell under its first command.",
        grid(*scatters),
        tag("h3", "The median trial"),
        tag("p.note", f"Half of the trials did better. Velocities are in the body's frame.{fall}"),
        grid(*traces, footfalls(stances, seconds)),
    )


def _endings(record: Record) -> tuple[str, Element | None]:
    if not (episodes := record.total("episode/count")):
        return "", tag("p.note", "None ended in training.") if record.iterations else None
    counts = {name: record.total(f"ending/{name}") for name in record.names("ending")}
    series = [
        Series(name, *record.curve(f"ending/{name}"), index)
        for index, name in enumerate(counts)
        if counts[name]
    ]
    rows = [
        (name, number(count), f"{count / episodes:.1%}", bar(count / episodes, index))
        for index, (name, count) in enumerate(counts.items())
    ]
    return f"{number(episodes)} ended in training. One may have several causes.", grid(
        chart(
            "Causes",
            "% of those that ended",
            "env steps",
            series,
            until=record.steps,
            reach=(0, 100),
        ),
        tag("div.double", table(["Cause", "Episodes", "Share", ""], rows, "shares")),
    )


def _time(record: Record) -> Element | None:
    collect, update = record.total("time/collect"), record.total("time/update")
    stages = {
        "collecting: the env and the policy": collect,
        "updating the networks": update,
        "checkpoints, logs and evaluations in training": max(record.seconds - collect - update, 0),
    } | record.details.get("seconds", {})
    if not (whole := sum(stages.values())):
        return None
    rows = [
        (name, duration(seconds), f"{seconds / whole:.1%}", bar(seconds / whole))
        for name, seconds in stages.items()
    ]
    note = f"{duration(whole)} in all, without start-up. gaitway bench breaks a step down further."
    return section(
        "Where the time went", note, table(["Stage", "Time", "Share", ""], rows, "shares")
    )


def _settings(record: Record) -> tuple[str, Element]:
    if not record.defaults:
        return "", tag("p.note", "This run has no record of its defaults. See config.yaml.")
    # The run's own settings are in the header, and a run may be older than one of the task's.
    given = {name: value for name, value in record.settings.items() if name in record.defaults}
    rows = [
        (tag("code", path), setting(value), setting(default))
        for path, (value, default) in differences([given, record.defaults]).items()
        if value is not ABSENT or (isinstance(default, dict) and "func" in default)
    ]
    if not rows:
        return "", tag("p.note", "None.")
    return "The defaults are the task's for this robot and this learner.", table(
        ["Setting", "This run", "Default"], rows
    )
