"""`gaitway report` and `gaitway compare`."""

import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from gaitway.cli.show import table
from gaitway.errors import GaitwayError
from gaitway.report import write_comparison, write_report
from gaitway.report.page import duration, number
from gaitway.report.record import Record
from gaitway.runs import Run, judge
from gaitway.runs.defaults import present_defaults


def report(run: Run) -> None:
    Record(run)  # which refuses what is not a run
    with redirect_stdout(sys.stderr):  # some simulators print as they start
        for needs, fill in ("verdict", _fill_verdict), ("defaults", _fill_defaults):
            try:
                fill(run)
            except GaitwayError as error:
                logging.getLogger("gaitway").warning("Could not work out the %s: %s", needs, error)
    print(f"Wrote {write_report(run)}")


def _fill_verdict(run: Run) -> None:
    if run.policy_file.is_file() and not (run.eval_file.is_file() and run.details_file.is_file()):
        judge(run)


def _fill_defaults(run: Run) -> None:
    """A run that did not keep its own gets those of this version."""
    if not run.defaults_file.is_file():
        run.write_json(run.defaults_file, present_defaults(run.config()))


def compare(paths: Sequence[Path], file: Path, force: bool) -> None:
    records = write_comparison([Run(path) for path in paths], file, force)
    rows = [
        (
            record.name,
            record.verdict,
            record.learner,
            f"return {number(record.result.get('return'))}",
            f"{number(record.steps)} steps in {duration(record.seconds)}",
        )
        for record in records
    ]
    print(table("Runs", rows))
    print(f"Wrote {file}")
