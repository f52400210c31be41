"""What each adapter adds to a step, beside Isaac Lab's own, over an env that does nothing.

For Isaac Lab's, give `--isaac-lab` a folder that holds its `isaaclab_rl` package, which
`make bench` takes from its wheel. Their check that the env is Isaac Lab's is turned off.
"""

import argparse
import sys
import time
import warnings
from importlib import import_module
from itertools import cycle, islice, repeat
from timeit import timeit
from types import ModuleType, SimpleNamespace

import torch
from idle import ACTIONS, Idle
from tables import head, row

from gaitway.bench.stepping import take_turns


def stepper(name, adapter, actions):
    """One step as the library takes it, holding the last one's results as the library does."""
    held = [adapter.reset()]
    if name.startswith("TorchRL"):
        method = adapter.step_and_maybe_reset

        def step():
            held[0] = method(held[0].set("action", next(actions)))[1]
    else:
        if name.startswith(("SB3", "Gymnasium")):
            actions = cycle([action.numpy() for action in islice(actions, 17)])

        def step():
            held[0] = adapter.step(next(actions))

    return step


def repeated(step, count, clock=time.perf_counter):
    return lambda: timeit(step, timer=clock, number=count) / count


def makers(isaac_lab=None):
    def ours(module, name, **settings):
        return lambda env: getattr(import_module(f"gaitway.rl.{module}"), name)(env, **settings)

    def theirs(module, name, **settings):
        if isaac_lab:
            return lambda env: getattr(import_module(f"isaaclab_rl.{module}"), name)(
                env, **settings
            )
        return None

    if isaac_lab:
        for package in "isaaclab_rl", "isaaclab_rl.torchrl":  # without their own imports
            sys.modules[package] = ModuleType(package)
            sys.modules[package].__path__ = [f"{isaac_lab}/{package.replace('.', '/')}"]
        sys.modules["isaaclab_rl.utils.env_types"] = SimpleNamespace(
            check_env_type=lambda env: None
        )
    sb3 = "sb3", "Sb3VecEnvWrapper"
    return {
        "RSL-RL": [ours("rsl_rl", "RslRlVecEnvWrapper")],
        "RL Games": [ours("rl_games", "RlGamesVecEnvWrapper")],
        "skrl": [ours("skrl", "SkrlVecEnvWrapper")],
        "SB3": [ours(*sb3), theirs(*sb3)],
        "SB3, all infos": [ours(*sb3, fast_variant=False), theirs(*sb3, fast_variant=False)],
        "Gymnasium": [ours("gymnasium", "GymVectorEnv")],
        "TorchRL": [
            ours("torchrl", "TorchRLWrapper"),
            theirs("torchrl.vecenv_wrapper", "IsaacLabTorchRLWrapper"),
        ],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isaac-lab", metavar="FOLDER")
    parser.add_argument("--num-envs", nargs="+", type=int, default=[64, 4096])
    parser.add_argument("--width", type=int, default=48, help="of an observation")
    parser.add_argument("--length", type=int, default=500, help="of an episode")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    head("Microseconds of a step", "Adapter", "Envs", "gaitway", "Isaac Lab", "Ratio")
    for num_envs in args.num_envs:
        actions = repeat(torch.zeros(num_envs, ACTIONS))
        for name, pair in makers(args.isaac_lab).items():
            envs = [make(Idle(num_envs, args.width, args.length)) for make in pair if make]
            ours, *peer = take_turns([repeated(stepper(name, x, actions), 50) for x in envs], 0.5)
            beside = (peer[0] * 1e6, ours / peer[0]) if peer else (None, None)
            row(name, num_envs, ours * 1e6, *beside)
