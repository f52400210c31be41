"""Trains runs in forked processes, and kills each after a random number of calls.

A count of calls repeats on any machine, as a time would not. Some kills count only file
operations, since those are where a run can be torn.
"""

import itertools
import json
import os
import random
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path

import torch
from run_helpers import small

from gaitway import runs

KILLS = 50
MOMENTS = [((), 30_000), (("open", "write", "mkdir", "flock"), 20), (("flush", "fsync"), 12)]
"""The calls to count, if not all, and the most of them to wait for."""


def go_on(config, path, number, calls, names):
    def count(frame, event, called):
        nonlocal calls
        if event == "c_call" and (not names or called.__name__ in names):
            calls -= 1
            if calls == 0:
                sys.setprofile(None)
                os.kill(os.getpid(), number)

    run = runs.Run(path, trust=True)
    locked = run.locked.__func__

    def counting(run):  # nothing is written before this
        sys.setprofile(count)
        return locked(run)

    runs.Run.locked = counting
    try:
        runs.resume(run) if run.config_file.exists() else runs.train(config, path)
    except KeyboardInterrupt:
        os._exit(130)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def what_is_left(run):
    if not run.config_file.exists():
        return "no config"
    if not run.checkpoint_file.exists():
        return "no checkpoint"
    run.load_checkpoint()
    return "a partial file" if any(run.checkpoint_file.parent.glob(".*")) else "a checkpoint"


def main(folder):
    torch.set_num_threads(1)  # a pool of threads does not survive a fork
    agent = {"num_envs": 4, "horizon": 2, "epochs": 1, "minibatches": 1, "hidden": [4]}
    config = small(agent=agent | {"iterations": 4, "save_seconds": 0}, episode_seconds=0.1)
    runs.train(config, folder / "whole")
    draw, left = random.Random(0), Counter()
    for index in itertools.count():
        run, code = runs.Run(folder / f"killed-{index}"), None
        if left.total() >= KILLS:
            break
        while code != 0:
            number = draw.choice([signal.SIGKILL] * 4 + [signal.SIGTERM, signal.SIGINT])
            names, most = draw.choice(MOMENTS)
            calls = draw.randint(1, most)
            if (pid := os.fork()) == 0:
                go_on(config, run.path, number, calls, names)
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            assert code in (0, 130, -number), code
            if code:
                left[what_is_left(run)] += 1
    print(json.dumps({"kills": left.total(), "left": left}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
