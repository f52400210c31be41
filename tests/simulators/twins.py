"""Checks that every source is put through."""

import json
from pathlib import Path

import torch

from gaitway.env.tree import leaves


def play(env, steps=6, ends=None, seed=3):
    """Seeded steps, uncopied. `ends` gives, by step, the row that is then made to time out."""
    env.reset(seed=seed)
    shape = (steps, env.num_envs, *env.single_action_space.shape)
    actions = 0.1 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    record = []
    for index, action in enumerate(actions):
        if index in (ends or {}):
            env.episode_length_buf[ends[index]] = env.max_episode_length - 1
        record.append(env.step(action))
    return record


def row(tree, index):
    return torch.cat([values[index].flatten() for _, values in leaves(tree)])


def assert_final_is_the_twins(env):
    """Row 1 times out in the fifth step of one run, and goes on in its twin."""
    twin, ended = play(env)[4], play(env, ends={4: 1})[4]
    assert not (twin[2] | twin[3]).any()
    assert ended[3].tolist() == [index == 1 for index in range(env.num_envs)]
    assert torch.equal(row(ended[4]["final_obs"], 1), row(twin[0], 1))
    assert not torch.equal(row(ended[0], 1), row(twin[0], 1))
    assert torch.equal(row(ended[4]["final_obs"], 0), row(ended[0], 0))


def train(cli, *words, out="run"):
    code, _, errors = cli("train", *words, "--out", out)
    assert code == 0, errors
    return json.loads(Path(out, "eval.json").read_text())
