"""`check_env` must catch each way of breaking the contract."""

import pytest
import torch
from samples import Counter

from gaitway import ContractError, check_env


def editing(edit):
    class Edited(Counter):
        def step(self, action):
            step = list(super().step(action))
            edit(self, step)
            return tuple(step)

    return Edited


def loses_final_obs(env, step):
    step[4]["final_obs"] = env.get_observations()


def sets_both_flags(env, step):
    step[2] = step[2] | step[3]


def reuses_reward(env, step):
    step[1] = env.__dict__.setdefault("kept", step[1]).copy_(step[1])


class NeverResets(Counter):
    def _restart(self, mask):
        if mask.all() and not self.steps:
            super()._restart(mask)


class RunsLong(Counter):
    def step(self, action):
        self.max_episode_length += 1
        step = super().step(action)
        self.max_episode_length -= 1
        return step


class ReadingCounts(Counter):
    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.reads = self.buffer("reads")

    def get_observations(self):
        self.reads += 1
        return super().get_observations()

    def rewards(self):
        return {"reads": self.reads}


class Remembers(Counter):
    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.total = self.buffer("total", lasting=True)

    def rewards(self):
        self.total += self.action[:, 0]
        return {"total": self.total}


class Gossips(Counter):
    def rewards(self):
        return {"mean": self.action.mean().expand(self.num_envs)}


class LeaksNan(Counter):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward + action[:, 0] * 0, *rest


class UsesGlobalRandom(Counter):
    def rewards(self):
        return {"luck": torch.rand(self.num_envs)}


@pytest.mark.parametrize(
    ("guarantee", "broken"),
    [
        (1, NeverResets),
        (2, editing(loses_final_obs)),
        (2, editing(lambda env, step: step[4].pop("final_obs"))),
        (3, editing(sets_both_flags)),
        (4, RunsLong),
        (5, editing(reuses_reward)),
        (6, ReadingCounts),
        (7, Remembers),
        (8, Gossips),
        (9, LeaksNan),
        (10, UsesGlobalRandom),
    ],
)
def test_each_fault_is_caught(guarantee, broken):
    with pytest.raises(ContractError, match=f"guarantee {guarantee}:"):
        check_env(broken(8))


def test_a_sound_env_passes_and_is_left_as_it_was():
    env = Counter(4)
    env.step(torch.zeros(4, 1))
    assert check_env(env) == list(range(1, 11))
    assert env.step(torch.zeros(4, 1))[1].tolist() == [2] * 4


class Stateless(Counter):
    def state_dict(self):
        raise NotImplementedError


def test_an_env_without_state_is_checked_as_far_as_it_allows():
    assert check_env(Stateless(4)) == [1, 2, 3, 4, 5]

    class Lossy(editing(loses_final_obs), Stateless):
        pass

    with pytest.raises(ContractError, match="guarantee 2:"):
        check_env(Lossy(4))


def test_what_is_no_env_is_told_what_it_lacks():
    with pytest.raises(ContractError, match="lacks num_envs, device"):
        check_env(object())
