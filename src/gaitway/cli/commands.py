"""What each command does."""

import json
import logging
import re
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from gaitway import ranks, runs
from gaitway.cli import report
from gaitway.cli.progress import progress_display
from gaitway.cli.show import describe_task
from gaitway.config import parse_assignments
from gaitway.errors import InputError
from gaitway.report import write_report
from gaitway.runs import Run, RunConfig
from gaitway.tasks.files import DECLARED

_SETTING = re.compile(r"[\w.\-]+=")
_VERDICTS = {
    True: "PASSED",
    False: "NOT PASSED",
    None: "The task does not say what solves it. solved.least gives a return to reach.",
}
_FLAG_PATHS = {
    "robot": "robot.file",
    "num_envs": "agent.num_envs",
    "iterations": "agent.iterations",
    "library": "library",
    "algo": "algo",
    "seed": "seed",
    "sim_device": "sim_device",
    "rl_device": "rl_device",
}


def run_show(args: Namespace) -> None:
    print(describe_task(_config_of(args)))


def run_train(args: Namespace) -> None:
    with _as_one_of_all() as is_first:
        config = _config_of(args)
        name = config.name if config.name != DECLARED else Path(args.config or args.words[0]).stem
        label = re.sub(r"[^\w-]", "-", name.rpartition(":")[2])
        path = args.out or Path("runs") / f"{label}-{time.strftime('%Y%m%d-%H%M%S')}"
        if is_first:
            Run.check_free(path)  # before any time goes into trials
        if not config.has_devices:
            config = runs.fastest(
                config, lambda line: print(line, flush=True) if is_first else None
            )
        title = f"Training {name} in {path}\n{_arrangement(config.sim_device, config.rl_device)}"
        with progress_display(title) as watch:
            run = runs.train(config, path, watch if is_first else None)
    if is_first:
        _finish(run)


def run_resume(args: Namespace) -> None:
    with _as_one_of_all() as is_first:
        run, sim, rl = Run(args.run, args.trust), args.sim_device, args.rl_device
        saved = run.config()
        devices = _arrangement(sim or saved.sim_device, rl or saved.rl_device)
        with progress_display(f"Resuming {run.path}\n{devices}") as watch:
            runs.resume(
                run, args.iterations, watch if is_first else None, sim_device=sim, rl_device=rl
            )
    if is_first:
        _finish(run)


@contextmanager
def _as_one_of_all() -> Iterator[bool]:
    """Gives whether this is rank 0, which alone speaks, and exports once the others have left."""
    with runs.joined():
        if ranks.rank():
            logging.getLogger("gaitway").setLevel(logging.ERROR)
        try:
            yield ranks.rank() == 0
        except BaseException:
            if ranks.count() > 1:  # or torchrun, seeing another fail, might cut the message off
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
            raise


def _arrangement(sim: str, rl: str | None) -> str:
    several = f", in each of {ranks.count()} processes" if ranks.count() > 1 else ""
    return f"The env is on {sim} and the learner on {rl or sim}{several}"


def run_export(args: Namespace) -> None:
    print(f"Wrote {runs.export(Run(args.run, args.trust), args.best)}", flush=True)


def run_eval(args: Namespace) -> None:
    with redirect_stdout(sys.stderr):  # some simulators print as they start
        result = runs.evaluate(Run(args.run, args.trust))
    print(json.dumps(result) if args.json else _verdict(result))


def run_report(args: Namespace) -> None:
    report.report(Run(args.run, args.trust))


def run_compare(args: Namespace) -> None:
    report.compare(args.runs, args.out, args.force)


def run_replay(args: Namespace) -> None:
    run = Run(args.run, args.trust)
    run.check_exists()
    logging.getLogger("gaitway").addFilter(quiet := lambda record: record.module != "divergence")
    try:
        for file in runs.saved_divergences(run):
            case, cause = runs.replay(run, file, args.device)
            outcome = f"it diverges again, in {cause}" if cause else "it does not diverge"
            print(f"{file}: {case}. Replayed, {outcome}", flush=True)
    finally:
        logging.getLogger("gaitway").removeFilter(quiet)
    if not runs.saved_divergences(run):
        print(f"{run.path} has no saved divergence")


def run_play(args: Namespace) -> None:
    from gaitway.cli.play import play  # which no other command should wait for

    run = Run(args.run, args.trust) if args.run else None
    if run and (args.task or args.config):
        raise InputError("--task and --config: are for a task. A run has its own")
    config = run.config().changed(_overrides_of(args, args.words)) if run else _config_of(args)
    play(config, run, args)


def run_bench(args: Namespace) -> None:
    from gaitway.cli.bench import bench  # which no other command should wait for

    if not (args.task or args.config) and all(map(_SETTING.match, args.words)):
        args.task = "velocity"
    bench(_config_of(args), args.seconds, args.json)


def _finish(run: Run) -> None:
    start = time.perf_counter()
    print(f"Wrote {runs.export(run)}", flush=True)
    result = runs.judge(run, {"export": time.perf_counter() - start})
    print(f"Wrote {write_report(run)}")
    print(_verdict(result))
    if result["passed"] is False:
        more = 2 * run.config().agent.iterations
        print(f"To train for longer: {run.command('resume')} --iterations {more}")


def _config_of(args: Namespace) -> RunConfig:
    """The task, then the config file's settings, then the command line's."""
    words = list(args.words)
    name = words.pop(0) if words and not _SETTING.match(words[0]) else None
    if name and args.task:
        raise InputError(f"the task is given twice, as {name} and as --task {args.task}")
    return RunConfig.of(name or args.task, args.config).changed(_overrides_of(args, words))


def _overrides_of(args: Namespace, words: list[str]) -> dict[str, Any]:
    overrides: dict[str, Any] = dict(parse_assignments(words))
    for flag, path in _FLAG_PATHS.items():
        value = getattr(args, flag, None)
        if value is None:
            continue
        if path in overrides and overrides[path].text != str(value):
            raise InputError(
                f"{path}: is given twice, as {overrides[path].text} "
                f"and as --{flag.replace('_', '-')} {value}"
            )
        overrides[path] = value
    return overrides


def _verdict(result: dict[str, Any]) -> str:
    figures = {name: value for name, value in result.items() if name != "passed"}
    width = max(map(len, figures))
    lines = [
        f"  {name:{width}}  {f'{value:.4g}' if isinstance(value, float) else value}"
        for name, value in figures.items()
    ]
    return "\n".join([*lines, _VERDICTS[result["passed"]]])
