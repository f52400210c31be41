"""Arguments in, an exit code out. Nothing heavy is imported until a command needs it."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from gaitway.errors import GaitwayError, InputError
from gaitway.garbage import no_collection
from gaitway.signals import Interrupted
from gaitway.tasks.registry import entries


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # The machine's first process says it, and fails. If this one did, torchrun would end that.
        if "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("LOCAL_RANK", "0") != "0":
            self.exit()
        super().error(message)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gaitway",
        description="Train a robot's policy, and export it as one ONNX controller.",
        epilog="Exit codes: 0 done, 1 failed, 2 bad input, 130 and 143 interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"gaitway {version('gaitway')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    command("list", "List the tasks.")
    show = command("show", "Print every setting of a task, its spaces and its joints.")
    train = command("train", "Train a task, export its controller, and evaluate that.")
    resume = command("resume", "Go on with a run from its checkpoint, then export and evaluate.")
    evaluate = command("eval", "Evaluate a run's policy.onnx.")
    export = command("export", "Write a run's policy.onnx from its checkpoint.")
    report = command("report", "Write a run's report.html, evaluating its policy.onnx if need be.")
    compare = command("compare", "Overlay runs in one HTML file.")
    replay = command("replay", "Replay the divergences that a run saved, and name their causes.")
    replay.add_argument("--device", default="cpu", metavar="D", help="default: cpu")
    play = command("play", "Show a run's controller, or a task, in a browser or as a video.")
    bench = command("bench", "Show where a task's time goes, and the sizes that suit this machine.")

    for sub in show, train, play, bench:
        sub.add_argument(
            "words",
            nargs="*",
            metavar=f"{'RUN|' * (sub is play)}TASK [PATH=VALUE]",
            help="a name, module:function, file.py:function, config file, or another simulator's "
            "task as gym:ID, isaaclab:ID, mjlab:ID or maniskill:ID; then settings",
        )
        sub.add_argument(
            "--robot", type=Path, metavar="FILE", help="a URDF or MJCF file (robot.file)"
        )
        sub.add_argument("--task", metavar="TASK", help="the task, as Isaac Lab's users give it")
        sub.add_argument("--config", type=Path, metavar="FILE", help="settings, as YAML or JSON")
    train.add_argument("--out", type=Path, metavar="RUN", help="default: runs/TASK-DATE-TIME")
    train.add_argument(
        "--library",
        "--rl_library",
        metavar="L",
        help="gaitway (default), rsl_rl, rl_games, sb3, skrl or torchrl",
    )
    train.add_argument(
        "--algo",
        metavar="A",
        help="ppo (default); grpo; sac, in other libraries; ippo or mappo, in skrl",
    )
    for sub in train, bench:
        sub.add_argument("--num-envs", "--num_envs", type=int, metavar="N", help="agent.num_envs")
    for sub in train, play:
        sub.add_argument("--seed", type=int, metavar="N", help="default: 0, or a run's own")
    for sub in resume, evaluate, export, report, replay:
        sub.add_argument("run", type=Path, metavar="RUN", help="the run's folder")
    for sub in resume, evaluate, export, report, replay, play:
        sub.add_argument("--trust", action="store_true", help="run the code that the run names")
    for sub in train, resume:
        sub.add_argument(
            "--iterations", "--max_iterations", type=int, metavar="N", help="the total to reach"
        )
    for sub in train, resume, bench:
        sub.add_argument(
            "--sim-device",
            "--device",
            metavar="D",
            help="for the env; with neither device given, train chooses the fastest",
        )
        sub.add_argument("--rl-device", metavar="D", help="for the learner; default: the env's")
    export.add_argument("--best", action="store_true", help="use the best checkpoint, not the last")
    compare.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run's folder")
    compare.add_argument(
        "--out", type=Path, default="compare.html", metavar="FILE", help="default: compare.html"
    )
    compare.add_argument("--force", action="store_true", help="replace FILE, whatever it is")
    play.add_argument("--port", type=int, metavar="N", help="on 127.0.0.1; default: 8080")
    play.add_argument("--actions", choices=["zero", "random"], help="for a task; default: zero")
    play.add_argument("--video", type=Path, metavar="FILE", help="write an .mp4 or a .gif instead")
    play.add_argument(
        "--force",
        action="store_true",
        default=None,
        help="replace the video's FILE, whatever it is",
    )
    play.add_argument("--seconds", type=float, metavar="S", help="of video; default: 8")
    play.add_argument("--size", metavar="WxH", help="default: 960x540, or 560x316 for a GIF")
    bench.add_argument("--seconds", type=float, default=12.0, help="to measure for; default: 12")
    for sub in evaluate, bench:
        sub.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    args, rest = parser.parse_known_args(argv)
    # Settings may come after flags too, which argparse does not allow with subcommands.
    if rest and (not hasattr(args, "words") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        args.words += rest
    if args.command == "list":
        _list_tasks()
        return 0

    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        commands = _commands()

        if args.command == "play":
            args.run = Path(args.words.pop(0)) if args.words and _is_run(args.words[0]) else None
            args.trust |= args.run is None  # whoever names a task asks for its code
        # For `module:function`, as under `python -m`. But this may be an untrusted run's folder.
        if getattr(args, "trust", hasattr(args, "words")) and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        getattr(commands, f"run_{args.command}")(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `gaitway show velocity | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (GaitwayError, OSError) as error:
        _report(error, f"error: {error}")
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as interrupt:
        _report(interrupt, f"Interrupted. {interrupt}".strip())
        return 128 + getattr(interrupt, "number", signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0


def _is_run(word: str) -> bool:
    """A folder, or the path of one that is missing. A task's name yields only to a real run."""
    path = Path(word)
    is_path = len(path.parts) > 1 and not {":", "="} & set(word) and not path.suffix
    return (path / "config.yaml").is_file() or (word not in entries() and path.is_dir()) or is_path


def _report(error: BaseException, message: str) -> None:
    if not getattr(error, "is_echo", False):  # of what another process has reported
        print(message, file=sys.stderr)


@cache
def _commands() -> ModuleType:
    """Imports make a million objects that last. Searching them for garbage takes seconds."""
    with no_collection():
        from gaitway.cli import commands

    gc.freeze()
    return commands


def _terminate(number: int, frame: object) -> None:
    raise Interrupted(number)


def _list_tasks() -> None:
    rows = [("TASK", "TUNED FOR", "")]
    rows += [(name, ", ".join(e.tuned_for) or "-", e.summary) for name, e in entries().items()]
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    for name, libraries, summary in rows:
        print(f"{name:{widths[0]}}  {libraries:{widths[1]}}  {summary}".rstrip())
    print("Other simulators' tasks are named gym:ID, isaaclab:ID, mjlab:ID or maniskill:ID.")
