"""`gaitway play`: a run or a task, in a browser or as a video."""

import math
import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from gaitway.errors import InputError
from gaitway.play import open_player
from gaitway.runs import Run, RunConfig

_SECONDS, _PORT, _MOST_PIXELS = 8.0, 8080, 4096
_EXTRA = {"viser", "websockets", "av", "PIL"}


def play(config: RunConfig, run: Run | None, args: Namespace) -> None:
    if run and args.actions:
        raise InputError("--actions: is for a task. A run is played by its controller")
    unused = ["port"] if args.video else ["seconds", "size", "force"]
    for flag in unused:
        if getattr(args, flag) is not None:
            raise InputError(f"--{flag}: has no use {'with' if args.video else 'without'} --video")
    with _naming_the_extra():
        (_film if args.video else _serve)(config, run, args)


def _serve(config: RunConfig, run: Run | None, args: Namespace) -> None:
    from gaitway.play.browser import check_port, serve

    port = _PORT if args.port is None else args.port
    if not 0 <= port < 2**16:
        raise InputError(f"--port: must be from 0 to 65535, not {port}")
    check_port(port)
    title = run.path.resolve().name if run else f"{config.name}, {args.actions or 'zero'} actions"
    with open_player(config, run, args.actions == "random") as player:
        serve(player, title, port, lambda at: print(f"Open {at} (Ctrl-C ends it)", flush=True))


def _film(config: RunConfig, run: Run | None, args: Namespace) -> None:
    from gaitway.play.video import check_target, film

    seconds = _SECONDS if args.seconds is None else args.seconds
    if not 0 < seconds < math.inf:
        raise InputError(f"--seconds: must be above 0 and finite, not {seconds:g}")
    size = None if args.size is None else _size_of(args.size)
    check_target(args.video, bool(args.force))
    with open_player(config, run, args.actions == "random") as player:
        content = film(player, args.video, seconds, size)
    Run.write(args.video, content)
    print(f"Wrote {args.video}")


def _size_of(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})x(\d{1,9})", text)
    width, height = map(int, found.groups()) if found else (0, 0)
    if not all(16 <= side <= _MOST_PIXELS and side % 2 == 0 for side in (width, height)):
        raise InputError(
            f"--size: must be two even numbers from 16 to {_MOST_PIXELS}, "
            f"as in 1280x720, not {text}"
        )
    return width, height


@contextmanager
def _naming_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        raise InputError(
            f'{error.name}, which this needs, is not installed. Run: pip install "gaitway[play]"'
        ) from None
