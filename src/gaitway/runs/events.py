"""TensorBoard events."""

import math
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter


class EventLog:
    """One event per iteration: a tenth of the cost of one per figure."""

    def __init__(self, folder: Path, first_iteration: int) -> None:
        self._writer = EventFileWriter(str(folder), max_queue_size=1000, flush_secs=5)
        # This hides what a killed process logged after the checkpoint that is being resumed.
        self._add(first_iteration, session_log=SessionLog(status=SessionLog.START))

    def write(self, iteration: int, figures: dict[str, float]) -> None:
        values = [
            Summary.Value(tag=tag, simple_value=value)
            for tag, value in figures.items()
            if not math.isnan(value)
        ]
        self._add(iteration, summary=Summary(value=values))

    def close(self) -> None:
        self._writer.close()

    def _add(self, iteration: int, **content: object) -> None:
        self._writer.add_event(Event(wall_time=time.time(), step=iteration, **content))
