"""The figures that need a GPU, each beside its target. It says what it could not measure."""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import torch
from robots import GO1

import gaitway
from gaitway import ranks, runs
from gaitway.rl.torchrl import TorchRLWrapper
from gaitway.signals import Interrupted

TASK = "cartpole-direct"


def calls_per_second(call, args):
    """After some calls that compile and capture, and with all the GPU's work finished."""

    def timed(count):
        start = time.perf_counter()
        for _ in range(count):
            call()
        if torch.device(args.device).type == "cuda":
            torch.cuda.synchronize(args.device)
        return time.perf_counter() - start

    count = 5
    timed(count)
    while (seconds := timed(count)) < args.seconds:
        count *= 2
    return count / seconds


def stepping(num_envs, args):
    with gaitway.make(TASK, num_envs, args.device) as env:
        action = torch.rand(num_envs, 1, device=env.device) * 2 - 1
        return num_envs * calls_per_second(lambda: env.step(action), args)


def through_torchrl(num_envs, args):
    with gaitway.make(TASK, num_envs, args.device) as env:
        adapter, action = TorchRLWrapper(env), torch.rand(num_envs, 1, device=env.device) * 2 - 1
        held = adapter.reset()

        def step():
            nonlocal held
            held = adapter.step_and_maybe_reset(held.set("action", action))[1]

        return num_envs * calls_per_second(step, args)


def training(num_envs, args):
    config = runs.RunConfig.of(TASK).changed(
        {"agent.num_envs": num_envs, "sim_device": args.device}
    )
    with config.make_env() as env, closing(config.make_trainer(env)) as trainer:
        rate = calls_per_second(lambda: trainer.train(trainer.iteration + 1), args)
        return trainer.samples * rate


def walking(args):
    """CPU physics. The time is that of all of `runs.train`, up to the iteration that passes it."""
    settings = {"robot.file": GO1, "physics.threads": args.cores, "rl_device": args.device}
    config, reached = runs.RunConfig.of("velocity").changed(settings), []
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()

        def watch(progress):
            reached[:] = progress.iteration, time.perf_counter() - start
            if reached[1] >= args.walk_seconds:
                signal.raise_signal(signal.SIGINT)  # which saves

        with suppress(Interrupted):
            runs.train(config, folder, watch)
        runs.export(runs.Run(folder))
        verdict = "walks" if runs.evaluate(runs.Run(folder))["passed"] else "does NOT walk"
    print(
        f"The Go1 {verdict} after {reached[1]:.1f} s and {reached[0]} of {config.agent.iterations} "
        f"iterations, with physics on {args.cores} cores   target: walks after 10 s, on 16",
        flush=True,
    )


def main(args, rest):
    is_gpu = torch.device(args.device).type == "cuda"
    if is_gpu and not torch.cuda.is_available():
        sys.exit("Not run: every GPU figure, as torch finds no CUDA device.")
    name = torch.cuda.get_device_name(args.device) if is_gpu else "the CPU"
    print(f"On {name}, with {ranks.cores()} cores and torch {torch.__version__}")
    for label, measure, num_envs, target in (
        ("through TorchRL", through_torchrl, args.few, 125_000),
        ("through TorchRL", through_torchrl, args.many, 10_000_000),
        ("stepping", stepping, args.many, 10_000_000),
        ("training", training, args.many, 2_000_000),
    ):
        rate = measure(num_envs, args)
        line = f"{TASK} {label:16} {num_envs:6} envs {rate:12,.0f} steps/s"
        print(f"{line}   target on a GPU: {target:,}", flush=True)
    if ranks.cores() < args.cores:
        print(f"Not run: the Go1's walk, which needs {args.cores} cores. --cores asks for fewer.")
    else:
        walking(args)
    print("The PPO update   target on a GPU: twice as fast as RSL-RL's", flush=True)
    learning = Path(__file__).with_name("learning.py")
    return subprocess.call([sys.executable, learning, "--device", args.device, *rest])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other arguments go to learning.py.", allow_abbrev=False
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--few", type=int, default=64, help="envs")
    parser.add_argument("--many", type=int, default=4096, help="envs")
    parser.add_argument("--seconds", type=float, default=3, help="at least, for each rate")
    parser.add_argument("--cores", type=int, default=16, help="for the Go1's physics")
    parser.add_argument("--walk-seconds", type=float, default=10)
    sys.exit(main(*parser.parse_known_args()))
