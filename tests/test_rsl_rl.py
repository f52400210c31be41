"""RSL-RL's own runner on the adapter."""

import pytest
import torch
from probes import Careless, Copycat, Falling
from rsl_rl.runners import OnPolicyRunner
from run_helpers import scalars
from samples import flat, near

import gaitway
from gaitway import InputError
from gaitway.rl import make_trainer
from gaitway.rl.rsl_rl import RslRlVecEnvWrapper


def config(algorithm="PPO", steps=4, critic="policy"):
    model = {"class_name": "MLPModel", "hidden_dims": [1], "activation": "relu"}
    return {
        "num_steps_per_env": steps,
        "save_interval": 50,
        "obs_groups": {"actor": ["policy"], "critic": [critic]},
        "algorithm": {"class_name": algorithm, "gamma": 0.5, "lam": 1.0},
        "actor": model | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": dict(model),
    }


@pytest.mark.parametrize(("algorithm", "target"), [("PPO", 11), ("gaitway.rl.rsl_rl:ExactPPO", 16)])
def test_one_line_of_config_makes_time_outs_exact(algorithm, target):
    runner = OnPolicyRunner(RslRlVecEnvWrapper(Careless()), config(algorithm, critic="critic"))
    for parameter in runner.alg.critic.parameters():
        parameter.data.fill_(parameter.dim() - 1)
    runner.learn(1)
    assert flat(runner.alg.storage.observations["policy"][:, 0]) == [10, 20, 10, 20]
    assert runner.alg.storage.returns[1, 0].item() == near(target)


def test_episodes_are_staggered_and_the_env_resets_afterwards(tmp_path):
    env = gaitway.make("cartpole", 64)
    adapter = RslRlVecEnvWrapper(env)
    torch.manual_seed(0)
    runner = OnPolicyRunner(adapter, config(), str(tmp_path))
    runner.learn(2, init_at_random_ep_len=True)
    assert env.episode_length_buf.max() > 400
    assert adapter.get_observations().batch_size == adapter.reset()[0].batch_size == (64,)
    assert adapter.episode_length_buf.max() == 0
    assert runner.get_inference_policy()(adapter.get_observations()).shape == (64, 1)


def test_every_episode_counts_once_in_its_log(tmp_path):
    runner = OnPolicyRunner(RslRlVecEnvWrapper(Falling()), config(steps=24), str(tmp_path))
    runner.learn(1)
    runner.logger.writer.flush()
    logged = [scalars(tmp_path, tag) for tag in ("reward/one", "metric/height", "ending/fell")]
    assert logged == [[2], [8], [1]]


def test_nested_groups_become_dotted_ones_and_actions_get_their_shape():
    adapter = RslRlVecEnvWrapper(Copycat(3, kind="matrix"))
    obs, *_ = adapter.step(torch.full((3, adapter.num_actions), 0.25))
    assert list(obs.keys())[:3] == ["policy.seen.wanted", "policy.seen.picture", "policy.age"]
    assert adapter.unwrapped.action.tolist() == [[[0.25] * 2] * 2] * 3


def test_discrete_actions_are_refused():
    with pytest.raises(InputError, match="only continuous actions, and not Discrete"):
        RslRlVecEnvWrapper(Copycat(3, kind="discrete"))


def test_a_version_without_sac_says_so(monkeypatch):
    monkeypatch.delattr("rsl_rl.runners.OffPolicyRunner", raising=False)
    with pytest.raises(InputError, match=r"RSL-RL has SAC from 6\.1"):
        make_trainer(Falling(), library="rsl_rl", algo="sac")
