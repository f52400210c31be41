"""Env steps per second, beside bare `Batch.step` and the peers, under random actions.

All of a case take turns, a few steps at a time, and each figure is a median. Each peer runs in a
process of its own. mjlab and Isaac Lab are built for GPUs, and use one CPU thread here.
"""

import argparse
import re
import sys
from contextlib import ExitStack
from typing import NamedTuple

from adapters import repeated, stepper
from peers import Peer, PeerError
from robots import GO1
from tables import head, row

import gaitway
from gaitway.bench.stepping import Bare, Stepper, take_turns


class Case(NamedTuple):
    task: str
    num_envs: int
    peer: tuple[str, ...] = ()
    variants: tuple[dict, ...] = ({},)
    """Our settings, for the peer's time step and, where it has them, its collisions."""


WHOLE = {"robot.simplify": False}
AT_4, AT_5 = {"physics_dt": 0.004}, {"physics_dt": 0.005}
AT_120_HZ = ({"physics_dt": 1 / 120, "control_dt": 1 / 60},)
CASES = [
    *(Case("velocity", num_envs) for num_envs in (64, 1024, 4096)),
    # EnvPool loads the robot's meshes once for each env.
    Case("velocity", 128, ("envpool", "Go1JoystickFlatTerrain-v1"), (AT_4,)),
    Case("velocity", 1024, ("unilab", "go2_joystick_flat"), ({}, WHOLE)),
    Case("velocity", 256, ("mjlab", "Mjlab-Velocity-Flat-Unitree-Go1"), (AT_5, AT_5 | WHOLE)),
    Case("ant", 1024, ("envpool", "Ant-v5")),
    Case("humanoid", 1024, ("envpool", "Humanoid-v5")),
    Case("cartpole", 64, ("isaaclab", "Isaac-Cartpole:torchrl"), AT_120_HZ),
    Case("cartpole", 4096, ("isaaclab", "Isaac-Cartpole-Direct"), AT_120_HZ),
    Case("cartpole", 4096, ("mjlab", "Mjlab-Cartpole-Balance"), ({"control_dt": 0.05},)),
    Case("cartpole-direct", 4096, ("envpool", "CartPole-v1"), ({"physics_dt": 0.02},)),
]


def blocks_of(env, through_torchrl, seconds):
    """The env's and, if it can be compared with one, the bare batch's."""
    own = Stepper(env, seconds)
    if not through_torchrl:
        return [own, Bare(own)] if own.batch else [own]
    from gaitway.rl.torchrl import TorchRLWrapper

    return [repeated(stepper("TorchRL", TorchRLWrapper(env), own.actions), own.steps)]


def measure(case, robot, seconds):
    given, rows = {"robot.file": robot} if case.task == "velocity" else {}, case.num_envs
    through_torchrl = "".join(case.peer).endswith(":torchrl")
    with ExitStack() as stack:
        peers = [stack.enter_context(Peer(*case.peer, rows))] if case.peer else []
        groups = []
        for variant in case.variants:
            env = stack.enter_context(gaitway.make(case.task, rows, overrides=given | variant))
            groups.append(blocks_of(env, through_torchrl, seconds / 2))
        blocks = [*peers, *(block for group in groups for block in group)]
        rates = (rows / step for step in take_turns(blocks, seconds))
    peer = next(rates) if peers else None
    for variant, group in zip(case.variants, groups, strict=True):
        ours, *bare = (next(rates) for _ in group)
        settings = (f"`{k}={v if v is False else f'{v:.3g}'}`" for k, v in variant.items())
        work = " ".join([f"`{case.task}`", *settings, *["through TorchRL"] * through_torchrl])
        share = f"{ours / bare[0]:.0%}" if bare else None
        row(work, rows, ours, share, " ".join(case.peer), peer, peer and ours / peer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only", nargs="?", default="", help="a pattern in 'TASK ENVS PEER ITS-TASK'"
    )
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--robot", default=GO1, help="a robot file for velocity")
    parser.add_argument("--num-envs", type=int, help="in place of each case's own")
    parser.add_argument("--seconds", type=float, default=4.0, help="for each case")
    args, failed = parser.parse_args(), False
    columns = "Work", "Envs", "gaitway", "Of bare `Batch.step`", "Peer", "The peer's", "Ratio"
    head("Steps of one env per second", *columns)
    for case in CASES:
        if re.search(args.only, " ".join([case.task, str(case.num_envs), *case.peer])):
            case = case._replace(num_envs=args.num_envs or case.num_envs)
            try:
                measure(case._replace(peer=()) if args.no_peers else case, args.robot, args.seconds)
            except PeerError as error:
                print(f"{' '.join(case.peer)} failed: {error}", file=sys.stderr)
                failed = True
    sys.exit(failed)
