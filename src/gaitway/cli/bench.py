"""What `gaitway bench` prints."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict

from gaitway.bench.report import NEAR_THE_BEST, Report, measure
from gaitway.cli.show import table
from gaitway.runs import RunConfig


def bench(config: RunConfig, seconds: float, as_json: bool) -> None:
    with redirect_stdout(sys.stderr):  # some simulators print as they start
        report = measure(config, seconds)
    print(json.dumps(asdict(report)) if as_json else describe_report(report))


def describe_report(report: Report) -> str:
    whole = sum(report.parts.values())
    parts = [
        (name, f"{seconds * 1e6:9,.1f} µs", f"{seconds / whole:6.1%}")
        for name, seconds in report.parts.items()
    ]
    rates = [
        ("training", _rate(report.training_rate), ""),
        ("the env, with random actions", _rate(report.stepping_rate), ""),
    ]
    if report.limit:
        share = f"the env reaches {report.stepping_rate / report.limit:.0%} of this limit"
        rates.append(("bare Batch.step", _rate(report.limit), share))
    size = f"{report.num_envs:,} envs on {report.sim_device}"
    sections = [
        table(f"A step of {report.task} in training: {size}", parts),
        table("Steps of one env per second", rates),
        _choices("The env, by number of envs", report.rate_by_num_envs),
    ]
    advice = f"--num-envs {report.suited_num_envs}"
    if report.suited_threads:
        sections.append(_choices("Bare Batch.step, by threads", report.limit_by_threads))
        advice += f" physics.threads={report.suited_threads}"
    sections.append(f"The fewest that reach {NEAR_THE_BEST:.0%} of the best rate: {advice}")
    return "\n\n".join(sections)


def _choices(title: str, rates: dict[int, float]) -> str:
    return table(title, [(f"{number:6,}", _rate(rate)) for number, rate in rates.items()])


def _rate(rate: float) -> str:
    return f"{rate:11,.0f}"
