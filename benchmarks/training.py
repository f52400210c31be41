"""The whole `gaitway train` command, from start to exit, over several seeds."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from robots import GO1


def measure(arguments, seed):
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-m", "gaitway", "train", *arguments]
        start = time.perf_counter()
        process = subprocess.Popen(
            [*words, f"--seed={seed}", "--out", folder], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"exit code {process.returncode}")
        result = json.loads(Path(folder, "eval.json").read_text())
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    figures = "  ".join(
        f"{name} {value:.3g}" for name, value in result.items() if value is not None
    )
    print(f"seed {seed}  {seconds:.1f} s  {megabytes:.0f} MB  {figures}", flush=True)
    return result["passed"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other arguments go to the command."
    )
    parser.add_argument("--seeds", type=int, default=10)
    args, arguments = parser.parse_known_args()
    arguments = arguments or ["velocity", "--robot", str(GO1)]
    print(f"{sum(measure(arguments, seed) for seed in range(args.seeds))} of {args.seeds} passed")
