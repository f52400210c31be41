"""TorchRL's own code on the adapter."""

import gc

import pytest
import torch
from probes import ACTIONS, Careless, Copycat, Falling
from samples import Counter, flat, near
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import EnvBase, RewardSum, StepCounter, check_env_specs
from torchrl.objectives.value import GAE

import gaitway
from gaitway import InputError
from gaitway.rl.torchrl import TorchRLWrapper

STILL = TensorDictModule(lambda seen: seen[..., :1] * 0, ["policy"], ["action"])


@pytest.mark.parametrize("name", ["velocity", "cartpole-direct", *ACTIONS])
def test_its_checker_passes(name):
    env = Copycat(3, kind=name) if name in ACTIONS else gaitway.make(name, 3)
    adapter = TorchRLWrapper(env)
    check_env_specs(adapter, break_when_any_done="both")
    rollout = adapter.rollout(7, break_when_any_done=False)
    assert rollout["action"].shape == (3, 7, *env.single_action_space.shape)
    assert adapter.observation_spec.is_in(rollout["next"][:, -1].select(*adapter.observation_spec))


@pytest.mark.parametrize("transformed", [False, True])
def test_its_collector_and_estimator_are_exact(transformed):
    env = Careless()
    adapter = TorchRLWrapper(env)
    adapter = adapter.append_transform(RewardSum()) if transformed else adapter
    collector = Collector(adapter, STILL, frames_per_batch=8, total_frames=8)
    (batch,) = collector
    assert (flat(batch["policy"][0]), flat(batch["next", "policy"][0])) == (
        [10, 20] * 2,
        [20, 30] * 2,
    )
    critic = TensorDictModule(torch.nn.Identity(), ["critic"], ["state_value"])
    assert flat(GAE(gamma=0.5, lmbda=1.0, value_network=critic)(batch)["value_target"][0]) == near(
        [9, 16] * 2
    )
    assert all(rows is None for _, rows in env.resets)  # so none was reset a second time
    if transformed:
        assert flat(batch["next", "episode_reward"][0]) == [1, 2] * 2
    collector.shutdown()
    assert env.is_closed


def test_the_quick_step_gives_what_its_own_gives():
    def run(step):
        adapter = TorchRLWrapper(Copycat(4))
        adapter.env.episode_length_buf = torch.arange(4)
        carried, history = (
            adapter.reset(TensorDict(_reset=torch.zeros(4, 1).bool(), batch_size=[4])),
            [],
        )
        for index in range(7):
            carried.update(
                {"action": torch.ones(4, 2, 2).long(), "own": {"x": torch.full((4,), index)}}
            )
            given, carried = step(adapter, carried)
            history += [given.clone(), carried.clone()]
        return history

    quick, own = run(TorchRLWrapper.step_and_maybe_reset), run(EnvBase.step_and_maybe_reset)
    for ours, theirs in zip(quick, own, strict=True):
        assert set(ours.keys(True, True)) == set(theirs.keys(True, True))
        assert [key for key, same in (ours == theirs).items(True, True) if not same.all()] == []


def test_a_reset_that_it_asks_for_is_made():
    env = Counter()
    rollout = (
        TorchRLWrapper(env)
        .append_transform(StepCounter(2))
        .rollout(6, STILL, break_when_any_done=False)
    )
    assert flat(rollout["next", "policy"][0]) == [1, 2] * 3


def test_a_masked_reset_resets_only_rows_that_did_not_just_end():
    env = Careless((1, 2, 3, 4), num_envs=3)
    adapter = TorchRLWrapper(env)
    start = adapter.reset()
    env.episode_length_buf[0] = 2
    after = adapter.step(STILL(start))["next"].clone()
    after["_reset"] = torch.tensor([[True], [True], [False]])
    assert flat(adapter.reset(after)["policy"]) == [1, 1, 2]
    assert env.resets == [(None, None), (None, [1])]


def test_its_seed_repeats_episodes():
    adapter = TorchRLWrapper(gaitway.make("cartpole", 2))
    starts = [(adapter.set_seed(seed), flat(adapter.reset()["policy"]))[1] for seed in (1, 2, 1)]
    assert starts[0] == starts[2] != starts[1]


def test_every_episode_counts_once_in_the_statistics():
    adapter = TorchRLWrapper(Falling())
    adapter.rollout(24, STILL, break_when_any_done=False)
    figures = adapter.pop_statistics()
    assert [figures[tag] for tag in ("reward/one", "metric/height", "ending/fell")] == [2, 8, 4]


def test_dropping_the_adapter_leaves_the_env_open():
    env = Careless()
    TorchRLWrapper(env)
    gc.collect()
    assert not env.is_closed


def test_an_absent_device_and_a_taken_name_are_refused():
    with pytest.raises(InputError, match='device "cuda:99" is not available'):
        TorchRLWrapper(Counter(), device="cuda:99")
    env = Careless()
    env.single_observation_space["action"] = env.single_action_space
    with pytest.raises(InputError, match=r"observations\.action: TorchRL uses this name"):
        TorchRLWrapper(env)


def test_its_collectors_seed_reaches_later_episodes():
    def starts(seed):
        env = gaitway.make("cartpole", 2, overrides={"episode_seconds": 0.04})
        collector = Collector(TorchRLWrapper(env), STILL, frames_per_batch=8, total_frames=8)
        collector.set_seed(seed)
        return flat(next(iter(collector))["policy"][:, 2])

    assert starts(1) == starts(1) != starts(2)
