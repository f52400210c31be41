"""Training's progress: a live bar on a terminal, and plain lines anywhere else."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from gaitway.env import Summary
from gaitway.runs import Progress

_LINE_SECONDS, _BAR_SECONDS = 2.0, 0.2
_RECENT_EPISODES = 100


@contextmanager
def progress_display(title: str) -> Iterator[Callable[[Progress], None]]:
    display = _Display(title)
    try:
        yield display.update
    finally:
        display.close()


class _Display:
    def __init__(self, title: str) -> None:
        self._title = title
        self._bar: Bar | None = None
        self._first: tuple[int, float] | None = None
        self._shown_at = -math.inf
        self._recent: deque[Summary] = deque()
        self._diverged = 0

    def update(self, progress: Progress) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first = progress.iteration, now
            self._open()
        self._remember(progress.episodes)
        pause = _BAR_SECONDS if self._bar else _LINE_SECONDS
        if now - self._shown_at < pause and progress.iteration < progress.iterations:
            return
        self._shown_at = now
        text = self._text(progress, now)
        if self._bar:
            task = self._bar.task_ids[0]
            self._bar.update(task, completed=progress.iteration, total=progress.iterations)
            self._bar.update(task, description=text, refresh=True)
        else:
            print(text, flush=True)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _open(self) -> None:
        print(self._title, flush=True)
        if sys.stdout.isatty():
            # It is drawn from `update`: a thread of its own would compete with training.
            columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
            self._bar = Bar(*columns, console=Console(), auto_refresh=False, expand=True)
            self._bar.add_task("")
            self._bar.start()

    def _remember(self, episodes: Summary) -> None:
        self._diverged += episodes.endings.get("diverged", 0)
        if episodes.episodes:
            self._recent.append(episodes)
            while (
                sum(s.episodes for s in self._recent) - self._recent[0].episodes >= _RECENT_EPISODES
            ):
                self._recent.popleft()

    def _text(self, progress: Progress, now: float) -> str:
        assert self._first is not None
        total = progress.iterations
        parts = [f"{progress.iteration:{len(str(total))}}/{total}"]
        if count := sum(s.episodes for s in self._recent):
            returns = sum(s.episodes * s.mean_return for s in self._recent)
            lengths = sum(s.episodes * s.mean_length for s in self._recent)
            parts += [f"return {returns / count:.2f}", f"length {lengths / count:.0f}"]
        parts.append(f"{progress.steps_per_second:,.0f} steps/s")
        if done := progress.iteration - self._first[0]:
            left = round((now - self._first[1]) / done * (total - progress.iteration))
            parts.append(f"{left // 60}:{left % 60:02} left")
        if self._diverged:
            parts.append(f"{self._diverged} diverged")
        return "  ".join(parts)
