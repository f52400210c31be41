"""Three TorchRL adapters on Isaac Lab's real cartpole, in turns. Run it in Isaac Lab's environment."""

import argparse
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

BLOCK = 20


def block(adapter, bare, is_isaacs, actions):
    """Seconds for a step, with episodes of all ages: about one step in five ends one."""
    bare.cfg.compute_final_obs = is_isaacs
    with torch.inference_mode(), redirect_stdout(sys.stderr):
        carried = adapter.reset()
        bare.episode_length_buf[:] = torch.arange(bare.num_envs) * 7919 % bare.max_episode_length
    start = time.perf_counter()
    with torch.no_grad():
        for action in actions:
            _, carried = adapter.step_and_maybe_reset(carried.set("action", action))
    return (time.perf_counter() - start) / len(actions)


def measure(task, num_envs, folder, blocks):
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
        actions = 0.05 * torch.randn(BLOCK, num_envs, 1)
        for physics in "with physics", "without":
            if physics == "without":
                bare.sim.step = lambda *args, **kwargs: None
            times = {name: [] for name in adapters}
            for _ in range(blocks):
                for name, adapter in adapters.items():
                    times[name].append(block(adapter, bare, name == "Isaac Lab", actions))
            line = "  ".join(
                f"{name} {1e3 * statistics.median(x):.3f}" for name, x in times.items()
            )
            print(f"{task:22} {physics:13} ms per step: {line}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num-envs", type=int, default=64)
    parser.add_argument("--blocks", type=int, default=25)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as assets:
        go_offline(assets)
        for name in "Isaac-Cartpole", "Isaac-Cartpole-Direct":
            measure(name, args.num_envs, assets, args.blocks)
