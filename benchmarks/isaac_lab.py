"""Three TorchRL adapters on Isaac Lab's cartpole. Run it in the environment of `make isaaclab`."""

import argparse
import random
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1] / "tests" / "simulators"))
from local_assets import go_offline, local_settings

import gaitway
from gaitway.rl.torchrl import TorchRLWrapper


def take_turns(adapters, bare, steps):
    """Each adapter's seconds for a step. They step one env in turn, so all meet the same load.

    Episodes are of all ages, and about one step in five ends one.
    """
    with torch.inference_mode(), redirect_stdout(sys.stderr):
        carried = {name: adapter.reset() for name, adapter in adapters.items()}
        bare.episode_length_buf[:] = torch.arange(bare.num_envs) * 7919 % bare.max_episode_length
    times = {name: ([], []) for name in adapters}
    order = random.Random(0)
    for _ in range(steps):
        for name in order.sample(list(adapters), len(adapters)):
            bare.cfg.compute_final_obs = name == "Isaac Lab"
            given = carried[name].set("action", 0.02 * torch.randn(bare.num_envs, 1))
            start = time.perf_counter()
            with torch.no_grad():
                _, carried[name] = adapters[name].step_and_maybe_reset(given)
            times[name][bool(bare.reset_buf.any())].append(time.perf_counter() - start)
    # Medians, of the steps with a reset and of those without, weighted alike for all three.
    share = sum(len(ended) for _, ended in times.values()) / (steps * len(adapters))
    return {
        name: (1 - share) * statistics.median(plain) + share * statistics.median(ended)
        for name, (plain, ended) in times.items()
    }


def measure(task, num_envs, folder, steps):
    with gaitway.make(task, num_envs, overrides=local_settings(task, folder)) as env:
        from isaaclab_rl.torchrl import IsaacLabTorchRLWrapper
        from torchrl.envs.libs.isaac_lab import IsaacLabWrapper

        bare = env.unwrapped
        adapters = {
            "gaitway": TorchRLWrapper(env),
            "Isaac Lab": IsaacLabTorchRLWrapper(env.inner),
            "TorchRL": IsaacLabWrapper(
                env.inner, device=torch.device("cpu"), native_autoreset=True
            ),
        }
        for physics in "with physics", "without":
            if physics == "without":
                bare.sim.step = lambda *args, **kwargs: None
            times = take_turns(adapters, bare, steps)
            line = "  ".join(f"{name} {1e3 * seconds:.3f}" for name, seconds in times.items())
            print(f"{task:22} {physics:13} ms per step: {line}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num-envs", type=int, default=64)
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as assets:
        go_offline(assets)
        for name in "Isaac-Cartpole", "Isaac-Cartpole-Direct":
            measure(name, args.num_envs, assets, args.steps)
