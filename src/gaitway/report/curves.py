"""Training's curves, for one run or for several on the same axes."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from gaitway.report.charts import Series, chart
from gaitway.report.page import grid
from gaitway.report.record import Record

_CLOCKS = {"hours": 3600, "minutes": 60}
_LEARNING = {
    "per_step/reward": ("Reward", "per step"),
    "episode/return": ("Return", "per episode"),
    "episode/length": ("Episode length", "steps"),
    "eval/return": ("Return in evaluations", "with no action noise"),
}


class Curves:
    """Grids of charts `along` steps or seconds. A grid with nothing to show is None."""

    def __init__(self, records: Sequence[Record], along: str = "steps") -> None:
        self._records, self._along = records, along
        end = max(record.along[along].max(initial=0) for record in records)
        self._across, self._unit = "env steps", 1
        if along == "seconds":
            clock = next((name for name, size in _CLOCKS.items() if end > 5 * size), "seconds")
            self._across, self._unit = f"{clock} of training", _CLOCKS.get(clock, 1)
        self._until = float(end) / self._unit

    def learning(self) -> Element | None:
        return grid(*(self.of(tag, *words) for tag, words in _LEARNING.items()))

    def rewards(self) -> Element | None:
        """By the step or, if a log is too old to have that, by the episode."""
        is_new = all(record.names("per_step") for record in self._records if record.iterations)
        group, unit = ("per_step/reward", "per step") if is_new else ("reward", "per episode")
        return grid(*(self.of(f"{group}/{name}", name, unit) for name in self._names(group)))

    def measurements(self) -> Element | None:
        units = {"metric": "per episode", "curriculum": "curriculum", "source": "the simulator's"}
        return grid(
            *(
                self.of(f"{group}/{x}", x, units[group])
                for group in units
                for x in self._names(group)
            )
        )

    def learner(self) -> Element | None:
        tags = [f"{group}/{name}" for group in ("loss", "policy") for name in self._names(group)]
        speed = self.of("time/steps_per_second", "Speed", "env steps per second")
        return grid(*(self.of(tag, tag, "") for tag in tags), speed)

    def of(self, tag: str, title: str, unit: str) -> Element | None:
        series = []
        for index, record in enumerate(self._records):
            x, y = record.curve(tag, self._along)
            name = record.name if len(self._records) > 1 else ""
            series.append(Series(name, x / self._unit, y, index))
        return chart(title, unit, self._across, series, until=self._until, legend=False)

    def _names(self, group: str) -> list[str]:
        return list(dict.fromkeys(name for record in self._records for name in record.names(group)))
