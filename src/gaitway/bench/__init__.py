"""Measuring a task on this machine: where its time goes, and the sizes that suit it."""

from gaitway.bench.report import Report, measure

__all__ = ["Report", "measure"]
