"""A task's metrics under uniformly random actions, as a floor to compare a policy with."""

import argparse

import torch

import gaitway
from gaitway.runs.evaluation import first_episodes

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    with gaitway.make(parser.parse_args().task, 256) as env:
        torch.manual_seed(0)
        low, high = env.action_bounds
        print(first_episodes(env, lambda: low + (high - low) * torch.rand(256, len(low))))
