"""Several runs on the same axes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from gaitway.errors import InputError
from gaitway.report.charts import colour, key
from gaitway.report.curves import Curves
from gaitway.report.page import (
    Child,
    badge,
    document,
    duration,
    number,
    section,
    setting,
    table,
    tag,
)
from gaitway.report.record import Record, differences
from gaitway.runs import Run
from gaitway.runs.outputs import check_replaceable


def write_comparison(runs: Sequence[Run], file: Path, force: bool = False) -> list[Record]:
    """Without `force`, `file` must be new or an earlier comparison."""
    if not runs:
        raise InputError("name the runs to compare")
    check_replaceable(file, "compare", force)
    records = [Record(run) for run in {run.path.resolve(): run for run in runs}.values()]
    uses = Counter(record.name for record in records)
    for record in records:
        record.name = record.name if uses[record.name] == 1 else str(record.run.path)
    title = f"{len(records)} run{'s' * (len(records) > 1)} compared"
    content = document(
        "compare",
        title,
        tag("header", tag("h1", title)),
        section("Verdicts", "Of each run's exported policy.onnx.", _verdicts(records)),
        _curves(records),
        section("Settings in which they differ", "", _settings(records)),
    )
    Run.write(file, content)
    return records


def _keys(records: Sequence[Record]) -> list[Element]:
    return [key(record.name, colour(index)) for index, record in enumerate(records)]


def _verdicts(records: Sequence[Record]) -> Element:
    names = list(dict.fromkeys(name for record in records for name in record.measurements))
    rows: list[list[Child]] = [
        [
            label,
            tag("span", badge(record.verdict), " of an earlier policy" * record.trained_on),
            record.learner,
            number(record.steps),
            duration(record.seconds),
            *(number(record.result.get(name)) for name in names),
        ]
        for label, record in zip(_keys(records), records, strict=True)
    ]
    return table(["Run", "Verdict", "Learner", "Env steps", "Training", *names], rows, "figures")


def _curves(records: Sequence[Record]) -> Element:
    """Both ways. The style sheet shows the one that is chosen."""
    choices, views = [], []
    for along in "steps", "seconds":
        curves, chosen = Curves(records, along), {"checked": ""} if along == "steps" else {}
        choice = tag("input", type="radio", name="along", id=along, **chosen)
        choices.append(tag("label", choice, f"by {along}"))
        parts = {
            "Learning": curves.learning(),
            "Reward terms": curves.rewards(),
            "The task's measurements": curves.measurements(),
            "The learners": curves.learner(),
        }
        views.append(tag(f"div.by-{along}", *(section(x, "", part) for x, part in parts.items())))
    return tag("main", tag("nav", *choices, *_keys(records)), *views)


def _settings(records: Sequence[Record]) -> Element:
    found = differences([record.settings for record in records])
    rows = [(tag("code", path), *map(setting, values)) for path, values in found.items()]
    return table(["Setting", *_keys(records)], rows) if rows else tag("p.note", "None.")
