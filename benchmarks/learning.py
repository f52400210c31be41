"""PPO's samples per second, beside RSL-RL's with the same network and settings.

The env does nothing. The two take turns, an iteration at a time, and each figure is a median.
The limit is what an update would do if its matrix products ran at the best rate of large ones in
float32, and nothing else took time.
"""

import argparse
import statistics
from importlib.metadata import version
from itertools import pairwise

import torch
from idle import ACTIONS, Idle
from tables import head, row, text

from gaitway import Agent
from gaitway.bench.stepping import clock_for, take_turns
from gaitway.env.devices import find_device
from gaitway.rl import make_trainer

WIDTH, HORIZON, EPOCHS = 48, 24, 5
CASES = {"small": ((32, 32), 64), "medium": ((128,) * 3, 1024), "large": ((512, 256, 128), 512)}


def matmul_rate(device, dtype):
    """Floating-point operations per second."""
    clock, times = clock_for(device), []
    # A processor without bfloat16 is a hundred times slower at it.
    side = 8192 if device.type != "cpu" else 1024 if dtype == torch.float32 else 512
    first, second, out = torch.randn(3, side, side, device=device, dtype=dtype)
    while len(times) < 2 or sum(times) < 0.5:
        start = clock()
        torch.mm(first, second, out=out)
        times.append(clock() - start)
    return 2 * side**3 / min(times)


def operations(hidden):
    """Of a sample in an update: three products in a layer, and two in the first."""
    sizes = [
        [inputs * outputs for inputs, outputs in pairwise((WIDTH, *hidden, last))]
        for last in (ACTIONS, 1)
    ]
    return EPOCHS * sum(2 * (3 * sum(layers) - layers[0]) for layers in sizes)


def iteration(trainer, updates):
    def block():
        clock = clock_for(trainer.device)
        start = clock()
        trainer.train(trainer.iteration + 1, lambda figures: updates.append(figures["time/update"]))
        return clock() - start

    for _ in range(1 if trainer.device.type == "cpu" else 5):  # a GPU captures its graphs
        block()
    updates.clear()
    return block


def measure(hidden, num_envs, device, rate, seconds):
    agent = Agent(
        num_envs=num_envs,
        horizon=HORIZON,
        hidden=hidden,
        activation="elu",
        epochs=EPOCHS,
        minibatches=4,
    )
    updates = {"gaitway": [], "rsl_rl": []}
    blocks = [
        iteration(make_trainer(Idle(num_envs, WIDTH, device=device), agent, library=name), times)
        for name, times in updates.items()
    ]
    whole = [num_envs * HORIZON / time for time in take_turns(blocks, seconds)]
    alone = [num_envs * HORIZON / statistics.median(times) for times in updates.values()]
    shares = " and ".join(f"{samples * operations(hidden) / rate:.0%}" for samples in alone)
    row(list(hidden), num_envs, *alone, alone[0] / alone[1], shares, *whole, whole[0] / whole[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--device", type=find_device, default="cpu")
    parser.add_argument("--num-envs", type=int, help="in place of each case's own")
    parser.add_argument("--seconds", type=float, default=5.0, help="for each case")
    args = parser.parse_args()
    rate, halved = (matmul_rate(args.device, dtype) for dtype in (torch.float32, torch.bfloat16))
    print(
        f"RSL-RL {version('rsl-rl-lib')} on {args.device}, with {torch.get_num_threads()} threads. "
        f"Matrix products: {text(rate / 1e9)} GFLOP/s, and {text(halved / 1e9)} in bfloat16."
    )
    columns = ["Update", "RSL-RL's", "Ratio", "Their shares of the limit"]
    head("Samples per second", "Network", "Envs", *columns, "Whole iteration", *columns[1:3])
    for name in args.only:
        hidden, num_envs = CASES[name]
        measure(hidden, args.num_envs or num_envs, args.device, rate, args.seconds)
