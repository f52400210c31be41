"""The whole `gaitway train` command, from start to exit, over several seeds."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from robots import GO1
from tables import head, row, text


def peak_bytes(usage):
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def command(*words):
    """The seconds and the peak memory of a `gaitway` command."""
    start, words = time.perf_counter(), [sys.executable, "-m", "gaitway", *map(str, words)]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"exit code {process.returncode} from {' '.join(words)}")
    return time.perf_counter() - start, peak_bytes(usage)


def over_seeds(arguments, seeds):
    runs = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            seconds, peak = command("train", *arguments, f"--seed={seed}", "--out", folder)
            verdict = json.loads(Path(folder, "eval.json").read_text())
        runs.append({"seed": seed, "seconds": seconds, "megabytes": peak / 1e6} | verdict)
        if not seed:
            head("`gaitway train`, from start to exit", *runs[0])
        row(*runs[-1].values())
    times = sorted(run["seconds"] for run in runs)
    print(
        f"\n{sum(bool(run['passed']) for run in runs)} of {seeds} pass. Seconds: a median of "
        f"{text(statistics.median(times))}, from {text(times[0])} to {text(times[-1])}."
    )
    return runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other arguments go to the command.", allow_abbrev=False
    )
    parser.add_argument("--seeds", type=int, default=10)
    args, arguments = parser.parse_known_args()
    over_seeds(arguments or ["velocity", "--robot", GO1], args.seeds)
