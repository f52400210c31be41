"""TensorBoard events."""

import math
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


class EventLog:
    """One event per iteration, which costs far less than one per figure."""

    def __init__(self, folder: Path, first_iteration: int) -> None:
        folder.mkdir(exist_ok=True)
        # TensorBoard reads a folder's files in the order of their names.
        file = folder / f"events.out.tfevents.{time.time_ns()}"
        self._writer = RecordWriter(file.open("xb", buffering=0))
        self._add(0, file_version="brain.Event:2")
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
        event = Event(wall_time=time.time(), step=iteration, **content)
        self._writer.write(event.SerializeToString())
