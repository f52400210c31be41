"""TensorBoard events."""

import math
import struct
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

_HEAD, _TAIL = 12, 4  # of a record: its length with a checksum, and its content's checksum
_TIME, _STEP = 1, 10  # where these begin in an event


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


@dataclass(frozen=True)
class History:
    """A run's log. Each array has one entry per iteration."""

    iterations: np.ndarray
    seconds: np.ndarray
    """The time that each took by the clock. The time between a stop and a resume is in none."""
    figures: dict[str, np.ndarray]
    """NaN where an iteration did not log one."""
    ended_at: float
    """Of the last iteration, in seconds since 1970."""


def read_history(folder: Path) -> History:
    """What `EventLog`s wrote, less the iterations that a resume went back on."""
    parts: list[tuple[History, np.ndarray]] = []
    limit = math.inf
    for file in sorted(folder.glob("events.out.tfevents.*"), reverse=True):
        first, part = _read_file(file)
        parts.insert(0, (part, part.iterations < limit))
        limit = min(limit, first)

    def joined(columns: Iterator[np.ndarray | None]) -> np.ndarray:
        pairs = zip(columns, (kept for _, kept in parts), strict=True)
        return np.concatenate(
            [[], *(np.full(kept.sum(), np.nan) if x is None else x[kept] for x, kept in pairs)]
        )

    tags = dict.fromkeys(tag for part, _ in parts for tag in part.figures)
    return History(
        joined(part.iterations for part, _ in parts),
        joined(part.seconds for part, _ in parts),
        {tag: joined(part.figures.get(tag) for part, _ in parts) for tag in tags},
        max((part.ended_at for part, _ in parts), default=0),
    )


def _read_file(file: Path) -> tuple[float, History]:
    """With the iteration that it starts at.

    Taking millions of values one by one from protobuf takes many seconds. But events with the same
    tags differ only in their numbers' bytes, so one of a kind is parsed and NumPy reads the rest.
    """
    content, first, opened_at = file.read_bytes(), math.inf, 0.0
    places = _records(content)
    data, count = np.frombuffer(content, np.uint8), len(places)
    steps, times = np.zeros(count, np.int64), np.full(count, np.nan)
    figures: dict[str, np.ndarray] = defaultdict(lambda: np.full(count, np.nan, np.float32))
    for size in dict.fromkeys(places[:, 1].tolist()):
        indices = np.flatnonzero(places[:, 1] == size)
        rows = np.lib.stride_tricks.sliding_window_view(data, size)[places[indices, 0]]
        while len(rows):
            try:
                event = Event.FromString(model := rows[0].tobytes())
            except DecodeError:
                event = Event()
            if event.HasField("session_log"):
                first, opened_at = event.step, event.wall_time
            if not event.HasField("summary") or event.step < 1:
                rows, indices = rows[1:], indices[1:]
                continue
            digits = np.arange(math.ceil(event.step.bit_length() / 7))  # a varint's
            offsets, end = {}, _STEP
            for value in event.summary.value:  # each of which ends with its float
                piece = value.SerializeToString()
                end = model.find(piece, end) + len(piece)
                offsets[value.tag] = end - 4
            floats = np.add.outer(np.array([*offsets.values()], int), range(4)).ravel()
            fixed = np.ones(size, bool)
            fixed[np.r_[_TIME : _TIME + 8, _STEP + digits, floats]] = False
            alike = ~((rows != rows[0]) & fixed).any(1)
            found, at = rows[alike], indices[alike]
            times[at] = found[:, _TIME : _TIME + 8].copy().view("<f8")[:, 0]
            steps[at] = (found[:, _STEP + digits] & 127) @ (128**digits)
            for tag, column in zip(offsets, found.take(floats, 1).view("<f4").T, strict=True):
                figures[tag][at] = column
            rows, indices = rows[~alike], indices[~alike]
    logged = steps > 0
    times = times[logged]
    seconds = np.diff(times, prepend=opened_at or times[:1]).clip(0)  # a clock may be set back
    kept = {tag: column[logged] for tag, column in figures.items()}
    return first, History(steps[logged], seconds, kept, float(times.max(initial=0)))


def _records(content: bytes) -> np.ndarray:
    """Each one's start and size, up to where a killed process stopped writing."""
    places, start = [], _HEAD
    while start <= len(content):
        (size,) = struct.unpack_from("<Q", content, start - _HEAD)
        if not size or start + size + _TAIL > len(content):
            break
        places.append((start, size))
        start += size + _TAIL + _HEAD
    return np.array(places, np.int64).reshape(-1, 2)
