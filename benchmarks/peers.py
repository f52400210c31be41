"""A peer's env, stepped on request through the peer's own interface, in the peer's environment.

`Peer` is the end that the other scripts hold. This file is also the process at the other end.
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

HERE = Path(__file__).resolve().parent
VENV = Path(sys.prefix)
"""The Makefile puts the peers' environments inside gaitway's."""
OFFLINE = {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "disabled"}

WARM_UP_STEPS, WARM_UP_SECONDS, BLOCK_SECONDS = 30, 3.0, 0.05


class PeerError(Exception):
    pass


def python_of(peer):
    python = VENV / peer / "bin" / "python"
    if not python.exists():
        raise PeerError(f"there is no {python}. `make bench` installs the peers")
    return python


class Peer:
    """Calling it gives the seconds of a step. Between calls it is idle."""

    def __init__(self, peer, task, num_envs):
        python, env = sys.executable, os.environ | OFFLINE
        if peer == "envpool":
            env["PYTHONPATH"] = os.pathsep.join(map(str, VENV.glob("envpool-*")))
        else:
            python = python_of(peer)
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [python, HERE / "peers.py", peer, task, str(num_envs)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._folder.name,
                env=env,
                bufsize=0,
            )

    def __enter__(self):
        self._answer()  # it has warmed up
        return self

    def __call__(self):
        self._process.stdin.write(b"\n")
        return self._answer()

    def __exit__(self, *error):
        self._process.kill()
        self._process.communicate()
        self._folder.cleanup()

    def _answer(self):
        if not (line := self._process.stdout.readline()):
            raise PeerError(f"exit code {self._process.wait()}\n{self._log.read_text()[-2000:]}")
        return float(line)


def envpool(task, num_envs):
    import envpool
    import numpy as np

    env = envpool.make_gymnasium(task, num_envs=num_envs, num_threads=min(os.cpu_count(), num_envs))
    env.reset()
    space, random = env.action_space, np.random.default_rng(0)
    if space.shape:
        drawn = 0.5 * random.standard_normal((17, num_envs, *space.shape))
        actions = cycle(drawn.clip(space.low, space.high).astype(space.dtype))
    else:
        actions = cycle(random.integers(space.n, size=(17, num_envs), dtype=np.int32))
    return lambda: env.step(next(actions))


def mjlab(task, num_envs):
    import mjlab.tasks  # noqa: F401 (it fills the registry)
    from mjlab.envs import ManagerBasedRlEnv
    from mjlab.tasks.registry import load_env_cfg

    cfg = load_env_cfg(task)
    cfg.scene.num_envs = num_envs
    env = ManagerBasedRlEnv(cfg, "cpu")
    env.reset()
    return torch_stepper(env.step, env, env.single_action_space.shape[0])


def isaaclab(task, num_envs):
    """A task that ends in ":torchrl" is stepped through Isaac Lab's TorchRL wrapper."""
    sys.path.append(str(HERE.parent / "tests" / "simulators"))
    from local_assets import go_offline, write_cartpole

    go_offline(Path.cwd())
    import gymnasium
    from isaaclab_tasks.utils import parse_env_cfg

    task, _, wrapper = task.partition(":")
    cfg = parse_env_cfg(task, device="cpu", num_envs=num_envs)
    robot = cfg.scene.cartpole if task.endswith("Direct") else cfg.scene.robot
    robot.spawn.usd_path, cfg.scene.ground = str(write_cartpole(Path.cwd())), None
    cfg.sim.save_logs_to_file, cfg.compute_final_obs = False, bool(wrapper)
    env = gymnasium.make(task, cfg=cfg)
    if not wrapper:
        env.reset()
        return torch_stepper(env.step, env.unwrapped, 1)
    from isaaclab_rl.torchrl import IsaacLabTorchRLWrapper

    adapter = IsaacLabTorchRLWrapper(env)
    held = [adapter.reset()]

    def step(action):
        held[0] = adapter.step_and_maybe_reset(held[0].set("action", action))[1]

    return torch_stepper(step, env.unwrapped, 1)


def unilab(task, num_envs):
    from unilab_go2 import make

    env = make(num_envs)[0]
    return torch_stepper(env.step, env, env.num_actions)


def torch_stepper(step, env, width):
    """With episodes of all ages, and actions as gaitway's env is given."""
    import torch

    torch.manual_seed(0)
    env.episode_length_buf = torch.arange(env.num_envs) * 7919 % int(env.max_episode_length)
    actions = cycle(0.5 * torch.randn(17, env.num_envs, width))
    return torch.inference_mode()(lambda: step(next(actions)))


def seconds_of(step, seconds, most=50):
    start, count = time.perf_counter(), 0
    while not count or (count < most and time.perf_counter() < start + seconds):
        step()
        count += 1
    return (time.perf_counter() - start) / count


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the peers print as they start
    makers = {"envpool": envpool, "mjlab": mjlab, "isaaclab": isaaclab, "unilab": unilab}
    step = makers[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
    step()  # which may compile
    print(seconds_of(step, WARM_UP_SECONDS, WARM_UP_STEPS), file=answers, flush=True)
    for _ in sys.stdin:
        print(seconds_of(step, BLOCK_SECONDS), file=answers, flush=True)
