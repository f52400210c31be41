"""How soon a quadruped walks. Each part keeps its results in a file, and all go into one plot.

command  `gaitway train velocity --robot go1.xml`, from start to exit, over several seeds
gaitway  the walk test of its policies, against the time since the process started
rsl_rl   the same for RSL-RL's PPO, on the same env
unilab   the like for UniLab's stock Go2 run (15 minutes). unilab_go2.py says how that differs

Policies are judged after the timed run. With no part, it only draws the plot.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from peers import HERE, OFFLINE, python_of
from robots import GO1
from tables import head, row
from training import over_seeds
from unilab_go2 import TASK, local_scene

CURVES = {
    "gaitway": ("gaitway, Go1", "#0072b2"),
    "rsl_rl": ("RSL-RL on gaitway's env, Go1", "#d55e00"),
    "unilab": ("UniLab, Go2, judged in its own env", "#009e73"),
}
ERRORS = {"velocity_error": "Velocity error, m/s", "yaw_rate_error": "Yaw rate error, rad/s"}
PASSES_AT = 0.15


def run_curve(*arguments):
    from curve import curve  # here, so that its imports are timed

    return curve(*arguments)


def on_our_env(library, seed, args):
    settings = [f"robot.file={args.robot}", f"library={library}", f"seed={seed}", *args.set]
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        points = pool.submit(run_curve, settings, time.time(), args.limit, args.points).result()
    return {"seed": seed, "points": points}


def on_unilab(seed, args):
    """A checkpoint's time is its file's. They are saved more often than is stock."""
    python, env = python_of("unilab"), os.environ | OFFLINE
    (package,) = python.parents[1].glob("lib/*/site-packages/unilab")
    folder = tempfile.mkdtemp()  # which outlives a failure, since the run is dear
    with Path(folder, "log").open("w") as log:
        words = [python.with_name("train"), "--algo", "ppo", "--task", TASK, "--sim", "mujoco"]
        words += ["--render-mode", "none", "training.no_play=true", local_scene(package)]
        words += [
            f"training.log_dir={folder}/run",
            "algo.save_interval=15",
            f"algo.seed={seed + 1}",
        ]
        quietly = {"cwd": folder, "env": env, "stdout": log, "stderr": log}

        def check(process):
            if process.returncode:
                sys.exit(f"UniLab failed in {folder}:\n{Path(log.name).read_text()[-3000:]}")

        started, seconds = time.time(), None
        process = subprocess.Popen([*words, *args.set], start_new_session=True, **quietly)
        try:
            process.wait(args.limit)
            seconds = time.time() - started
            check(process)
        except subprocess.TimeoutExpired:
            pass
        finally:
            if process.poll() is None:  # it trains in a process of its own
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        files = {int(x.stem[6:]) + 1: x for x in Path(folder, "run").glob("model_*.pt")}
        files = {done: files[done] for done in sorted(files) if zipfile.is_zipfile(files[done])}
        out = Path(folder, "verdicts.json")
        check(subprocess.run([python, HERE / "unilab_go2.py", out, *files.values()], **quietly))
        points = [
            {"seconds": file.stat().st_mtime - started, "iteration": done} | verdict
            for (done, file), verdict in zip(
                files.items(), json.loads(out.read_text()), strict=True
            )
        ]
    shutil.rmtree(folder)
    return {"seed": seed, "seconds_to_exit": seconds, "points": points}


def race(part, args):
    if part == "command":
        return over_seeds(["velocity", "--robot", args.robot, *args.set], args.seeds or 10)
    head(CURVES[part][0], "Seed", "Seconds", "Iteration", "Falls", *ERRORS.values(), "Passes")
    runs = []
    for seed in range(args.seeds or 1):
        runs.append(on_unilab(seed, args) if part == "unilab" else on_our_env(part, seed, args))
        for point in runs[-1]["points"]:
            row(seed, *(point[x] for x in ("seconds", "iteration", "falls", *ERRORS, "passed")))
    return runs


def summarise(results):
    head("The race", "Learner", "Seed", "First pass, s", "Last policy, s", "It passes", "Exit, s")
    for part, runs in results.items():
        for run in runs:
            first = next((x["seconds"] for x in run["points"] if x["passed"]), "none")
            for last in run["points"][-1:]:
                ending = last["seconds"], last["passed"], run.get("seconds_to_exit")
                row(CURVES[part][0], run["seed"], first, *ending)


def draw(results, file):
    import matplotlib as mpl
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "race", "font.size": 10})
    figure = Figure((9, 3.8), layout="constrained")
    for axes, (error, title) in zip(figure.subplots(1, 2), ERRORS.items(), strict=True):
        for part, runs in results.items():
            label, colour = CURVES[part]
            for run in runs:
                times, errors = ([x[key] for x in run["points"]] for key in ("seconds", error))
                fills = [colour if x["passed"] else "white" for x in run["points"]]
                axes.plot(times, errors, color=colour, label=label if run is runs[0] else None)
                axes.scatter(times, errors, 24, fills, edgecolors=colour, zorder=3)
        axes.axhline(PASSES_AT, color="grey", linestyle="--", linewidth=1, label="Most to pass")
        axes.set(xscale="log", xlabel="Seconds since the start (filled points pass)", ylabel=title)
        axes.set_ylim(bottom=0)
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
    lines = axes.get_legend_handles_labels()
    figure.legend(*lines, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(file, metadata={"Date": None})


def rounded(text):
    return float(f"{float(text):.4g}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--set", nargs="+", default=[], metavar="PATH=VALUE", help="for the run")
    parser.add_argument("--seeds", type=int, help="default: 10 for the command, and 1 otherwise")
    parser.add_argument("--robot", type=Path, default=GO1)
    parser.add_argument("--limit", type=float, default=3600, help="seconds, for a curve's run")
    parser.add_argument("--points", type=int, default=5, help="to judge on gaitway's env")
    parser.add_argument("--results", type=Path, default=HERE / "results", metavar="FOLDER")
    parser.add_argument("--plot", type=Path, default=HERE.parent / "docs" / "race.svg")
    args = parser.parse_args()
    if unknown := set(args.parts) - {"command", *CURVES}:
        parser.error(f"there is no part {', '.join(unknown)}")
    args.results.mkdir(parents=True, exist_ok=True)
    for part in args.parts:
        content = json.dumps({"settings": args.set, "runs": race(part, args)})
        # An error is NaN where every trial fell, and JSON has none.
        short = json.loads(content, parse_float=rounded, parse_constant=lambda _: None)
        (args.results / f"{part}.json").write_text(json.dumps(short, indent=1) + "\n")
    files = {part: args.results / f"{part}.json" for part in CURVES}
    results = {part: json.loads(x.read_text())["runs"] for part, x in files.items() if x.exists()}
    if results:
        summarise(results)
        draw(results, args.plot)
