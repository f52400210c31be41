"""A run, or several side by side, as one HTML file that needs nothing else."""

from gaitway.report.comparison import write_comparison
from gaitway.report.single import write_report

__all__ = ["write_comparison", "write_report"]
