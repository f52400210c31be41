import torch
from samples import near

from gaitway.env.random import RowRandom


def generator(rows, seed=0):
    random = RowRandom(torch.zeros(rows, dtype=torch.int64))
    random.seed(seed, torch.ones(rows, dtype=torch.bool))
    return random


def test_draws_are_uniform_and_normal():
    random = generator(20_000)
    counts = torch.histc(random.uniform(2, 5, 10), 100, 2, 5)
    assert counts.sum() == 200_000
    assert ((counts - 2000) ** 2 / 2000).sum() < 149  # chi-squared, 99 degrees, p = 0.001
    normal = random.normal(10)
    moments = [(normal**power).mean().item() for power in (1, 2, 4)]
    assert moments == near([0, 1, 3], 0.05)


def test_columns_steps_streams_and_rows_are_uncorrelated():
    random, draws = generator(20_000), []
    for _ in range(4):
        random.next_step()
        for stream in "ab":
            random.begin(stream)
            draws += [random.uniform(-1, 1, 3), random.uniform(-1, 1, 2)]
    draws = torch.cat(draws, 1)
    draws = torch.cat([draws, draws.roll(1, 0), draws.abs()], 1)
    assert (torch.corrcoef(draws.T) - torch.eye(120)).abs().max() < 0.035  # 5 deviations


def test_a_row_draws_the_same_in_any_batch():
    assert torch.equal(generator(3).uniform(-1, 1, 5), generator(1000).uniform(-1, 1, 5)[:3])
