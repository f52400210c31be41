"""Inverse kinematics: how often it solves a nearby pose, and its cost beside a step's physics."""

import argparse
import time

import torch
from robots import PANDA

import gaitway
from gaitway.env.devices import one_torch_thread

STEPS = 40


def measure(robot, num_envs, pose_dim, unreachable):
    """Each target is the pose with every joint up to 0.2 rad from where it is."""
    arm = {"func": "EefPoseTerm", "params": {"pose_dim": pose_dim}}
    overrides = {"actions": {"arm": arm}} | ({"robot.file": robot} if robot else {})
    with gaitway.make("reach", num_envs, overrides=overrides) as env, one_torch_thread():
        term, chain = env.actions.terms["arm"], env.robot.chain("end_effector")
        limits = env.robot.joint_range[[env.robot.joints.index(name) for name in chain.joints]]
        generator, solving, stepping, misses = torch.Generator().manual_seed(0), 0.0, 0.0, []
        for step in range(STEPS):
            if step % 5 == 0:
                env.reset()
            pos = env.robot.joint_pos("@arm")
            moved = pos + 0.4 * (torch.rand(pos.shape, generator=generator) - 0.5)
            frame = chain.frames(moved.clamp(*env.tensor(limits).unbind(1)).T)[0]
            x, y, z, origin = frame  # the axes, as intrinsic XYZ angles
            angles = [torch.atan2(-z[1], z[2]), z[0].asin(), torch.atan2(-y[0], x[0])]
            action = torch.stack([*origin, *angles], 1)[:, :pose_dim]
            action[:unreachable, 0] = 5
            with torch.inference_mode():
                start = time.perf_counter()
                targets = term.process(action)
                solved = time.perf_counter()
                term.apply(targets)
                env.scene.step()
            solving, stepping = solving + solved - start, stepping + time.perf_counter() - solved
            assert not term.ik_success[:unreachable].any()
            misses.append((chain.frames(targets.T)[0][3] - origin).norm(dim=0)[unreachable:])
    name = robot.stem if robot else "own arm"
    print(
        f"{name:8} {num_envs:5} envs  width {pose_dim}  {unreachable} unreachable  "
        f"{(torch.cat(misses) < 1e-3).float().mean():.2%} within 1 mm  "
        f"IK {solving / STEPS * 1e3:.2f} ms  physics {stepping / STEPS * 1e3:.2f} ms",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num-envs", nargs="+", type=int, default=[64, 512, 4096])
    args = parser.parse_args()
    for robot in None, PANDA:
        for num_envs in args.num_envs:
            for pose_dim, unreachable in (3, 0), (6, 0), (6, 1):
                measure(robot, num_envs, pose_dim, unreachable)
