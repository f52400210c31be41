"""Env steps per second, beside bare `Batch.step` on the same model, states and controls."""

import argparse
import time

import torch
from mujoco.batch import Batch
from robots import GO1

import gaitway

BLOCK = 20


def timed(call, *args, **kwargs):
    start = time.perf_counter()
    call(*args, **kwargs)
    return time.perf_counter() - start


def measure(task, num_envs, overrides, blocks):
    """The two take turns, 20 steps at a time, so that both meet the same load on the machine."""
    with gaitway.make(task, num_envs, overrides=overrides) as env:
        ours = env.scene.backend.batch if hasattr(env, "scene") else None
        bare = ours and Batch(env.scene.model, num_envs, ours.nthread)
        shape = (BLOCK, num_envs, *env.single_action_space.shape)
        actions = 0.5 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
        # Episodes of all ages, as in a long run: some rows end and reset on nearly every step.
        env.episode_length_buf = torch.arange(num_envs) * 7919 % env.max_episode_length
        env_times, bare_times = [], []
        for _ in range(2 * blocks):
            controls = []
            if bare:
                bare.state[:] = ours.state
            for action in actions:
                env_times.append(timed(env.step, action))
                controls += [ours.ctrl.copy()] if bare else []
            for ctrl in controls:
                bare.ctrl[:] = ctrl
                bare_times.append(timed(bare.step, nstep=env.scene.substeps))
    steps = blocks * BLOCK  # the first half only warms up
    env_seconds, bare_seconds = sum(env_times[steps:]), sum(bare_times[steps:])
    line = f"{task:16} {num_envs:6} envs {num_envs * steps / env_seconds:11,.0f} steps/s"
    if bare:
        line += (
            f"   bare {num_envs * steps / bare_seconds:9,.0f}   {bare_seconds / env_seconds:.1%}"
        )
    print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", default=GO1, help="a robot file for velocity")
    parser.add_argument("--tasks", nargs="+", default=["velocity", "cartpole", "cartpole-direct"])
    parser.add_argument("--num-envs", nargs="+", type=int, default=[1, 64, 1024, 4096])
    parser.add_argument("--blocks", type=int, default=15, help="of 20 steps each")
    args = parser.parse_args()
    for task in args.tasks:
        for num_envs in args.num_envs:
            robot = {"robot.file": args.robot} if task == "velocity" else {}
            measure(task, num_envs, robot, blocks=args.blocks)
