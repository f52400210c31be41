"""Filming a player, into an MP4 or a GIF."""

import io
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gaitway.errors import InputError
from gaitway.play.player import Player
from gaitway.play.renderer import Renderer
from gaitway.play.stage import Stage
from gaitway.runs.outputs import check_replaceable, mark_of

_SIZES = {".mp4": (960, 540), ".gif": (560, 316)}
_RATE = 25  # frames a second, or as near as whole control steps allow
_COLOURS = 48
_TOUR = [
    ("forward", (0.9, 0, 0)),
    ("turn right", (0.6, 0, -0.9)),
    ("sideways", (0, 0.9, 0)),
    ("backward", (-0.7, 0, 0)),
    ("turn on the spot", (0, 0, 0.9)),
]
"""Commands, as shares of the most that training asks for in that direction."""


def check_target(file: Path, force: bool) -> None:
    """Refuse now what would fail only after filming."""
    if file.suffix.lower() not in _SIZES:
        raise InputError(f"--video: {file} must end in .mp4 or .gif")
    check_replaceable(file, "play", force)


def film(player: Player, file: Path, seconds: float, size: tuple[int, int] | None = None) -> bytes:
    """The content for `file`, whose ending gives the format."""
    kind, step_dt = file.suffix.lower(), player.env.step_dt
    stride = max(1, round(1 / (_RATE * step_dt)))
    count = max(1, round(seconds / (stride * step_dt)))
    stage = Stage(player)
    with closing(Renderer(stage, *(size or _SIZES[kind]))) as renderer:
        frames = _frames(player, stage, renderer, count, stride)
        return (_gif if kind == ".gif" else _mp4)(frames, stride * step_dt)


def _frames(
    player: Player, stage: Stage, renderer: Renderer, count: int, stride: int
) -> Iterator[Image.Image]:
    for index in range(count):
        caption = ""
        if player.limits is not None:
            caption, shares = _TOUR[index * len(_TOUR) // count]
            low, high = player.limits.T
            player.velocity = (np.where(np.less(shares, 0), -low, high) * shares).clip(low, high)
        for _ in range(stride):
            player.step()
        stage.follow(stride * player.env.step_dt)
        frame = renderer.picture()
        em = max(8, frame.height // 20)
        ImageDraw.Draw(frame).text(
            (em, frame.height - em), caption, (60, 66, 78), ImageFont.load_default(em), "ls"
        )
        yield frame


def _gif(frames: Iterator[Image.Image], interval: float) -> bytes:
    """One palette and no dither, so that what stays the same is stored once."""
    kept, content = list(frames), io.BytesIO()
    sample = Image.fromarray(np.vstack([np.asarray(x) for x in kept[:: max(1, len(kept) // 8)]]))
    palette = sample.quantize(_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in kept)
    duration = 10 * round(100 * interval)  # a GIF counts in hundredths of a second
    first.info["comment"] = mark_of("play")
    first.save(content, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
    return content.getvalue()


def _mp4(frames: Iterator[Image.Image], interval: float) -> bytes:
    import av  # which a GIF does without

    first, content = next(frames), io.BytesIO()
    with av.open(content, "w", "mp4") as container:
        container.metadata["comment"] = mark_of("play")
        rate = Fraction(1 / interval).limit_denominator(1000)
        stream = container.add_stream("h264", rate, {"crf": "20", "preset": "veryfast"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = first.width, first.height, "yuv420p"
        for frame in chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return content.getvalue()
