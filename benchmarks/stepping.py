"""Env steps per second, beside bare `Batch.step` on the same model, states and controls."""

import argparse
import time

import torch
from mujoco.batch import Batch
from robots import GO1

import gaitway


def measure(task, num_envs, overrides, steps):
    """The two take turns, step by step, so that both meet the same load on the machine."""
    with gaitway.make(task, num_envs, overrides=overrides) as env:
        ours = env.scene.backend.batch if hasattr(env, "scene") else None
        bare = ours and Batch(env.scene.model, num_envs, ours.nthread)
        shape = (16, num_envs, *env.single_action_space.shape)
        actions = 0.5 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
        # Episodes of all ages, as in a long run: rows end, reset and are pushed on most steps.
        env.episode_length_buf = torch.arange(num_envs) * 7919 % env.max_episode_length
        env_seconds = bare_seconds = 0.0
        for step in range(-steps, steps):
            if bare:
                bare.state[:] = ours.state
            start = time.perf_counter()
            env.step(actions[step % 16])
            env_seconds += (time.perf_counter() - start) * (step >= 0)
            if bare:
                bare.ctrl[:] = ours.ctrl
                start = time.perf_counter()
                bare.step(nstep=env.scene.substeps)
                bare_seconds += (time.perf_counter() - start) * (step >= 0)
    line = f"{task:16} {num_envs:6} envs {num_envs * steps / env_seconds:11,.0f} steps/s"
    if bare:
        line += (
            f"   bare {num_envs * steps / bare_seconds:9,.0f}   {bare_seconds / env_seconds:.1%}"
        )
    print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", default=GO1, help="an MJCF file for velocity")
    parser.add_argument("--tasks", nargs="+", default=["velocity", "cartpole", "cartpole-direct"])
    parser.add_argument("--num-envs", nargs="+", type=int, default=[1, 64, 1024, 4096])
    args = parser.parse_args()
    for task in args.tasks:
        for num_envs in args.num_envs:
            robot = {"robot.file": args.robot} if task == "velocity" else {}
            measure(task, num_envs, robot, steps=300)
