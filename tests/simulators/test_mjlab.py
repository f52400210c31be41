"""The real mjlab, on a CPU, with the cartpole that it ships."""

from contextlib import closing

import pytest
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.tasks.registry import load_env_cfg
from mjlab.utils.noise import GaussianNoiseCfg
from twins import assert_final_is_the_twins, play, train

import gaitway
from gaitway import InputError, runs
from gaitway.rl import make_trainer
from gaitway.rl.rl_games import RlGamesVecEnvWrapper
from gaitway.rl.rsl_rl import RslRlVecEnvWrapper
from gaitway.rl.sb3 import Sb3VecEnvWrapper
from gaitway.rl.skrl import SkrlVecEnvWrapper
from gaitway.rl.torchrl import TorchRLWrapper
from gaitway.runs import RunConfig

TASK, ROWS = "Mjlab-Cartpole-Balance", 8


def bare_env(noise=None):
    cfg = load_env_cfg(TASK)
    cfg.scene.num_envs, cfg.observations["actor"].history_length = ROWS, 3
    cfg.observations["actor"].terms["cart_pos"].noise = noise
    return ManagerBasedRlEnv(cfg, "cpu")


def test_the_final_observation_is_a_twins_with_history_and_noise():
    with gaitway.as_env(bare_env(GaussianNoiseCfg(std=0.1))) as env:
        assert list(env.single_observation_space) == ["policy", "actor", "critic"]
        assert_final_is_the_twins(env)
        assert gaitway.check_env(env) == [1, 2, 3, 4, 5]


def test_without_noise_the_run_is_that_of_mjlabs_own_resets():
    ends = {2: 3, 4: 1}
    with closing(bare_env()) as bare:
        theirs = [step[0]["actor"] for step in play(bare, 8, ends)]
        ours = play(gaitway.as_env(bare), 8, ends)
    assert all(
        torch.equal(step[0]["policy"], seen) for step, seen in zip(ours, theirs, strict=True)
    )
    assert ["log" in step[4] for step in ours] == [index in ends for index in range(8)]
    assert ours[4][4]["log"]["Episode_Termination/time_out"] == 1


def test_the_adapters_and_every_learner_take_a_bare_env():
    with closing(bare_env()) as bare:
        idle = torch.zeros(ROWS, 1)

        def time_out(adapter):
            adapter.reset()
            bare.episode_length_buf[:] = 999
            return adapter

        obs, _, _, extras = time_out(RslRlVecEnvWrapper(bare)).step(idle)
        assert extras["time_outs"].all()
        assert not torch.equal(obs["actor"], extras["final_obs"]["actor"])
        both = {"obs": ["actor", "critic"], "states": ["critic"]}
        games = time_out(RlGamesVecEnvWrapper(bare, "cpu", 5.0, 1.0, both))
        assert games.step(idle)[3]["final_obs"]["obs"].shape == (ROWS, 15 + 5)
        assert time_out(Sb3VecEnvWrapper(bare)).step(idle.numpy())[3][0]["TimeLimit.truncated"]
        assert time_out(SkrlVecEnvWrapper(bare)).step(idle)[3].all()
        assert time_out(TorchRLWrapper(bare)).rand_step()["next", "truncated"].all()
        for library in "gaitway", "rsl_rl", "rl_games", "sb3", "skrl", "torchrl":
            agent = RunConfig.of(TASK).changed({"library": library, "agent.horizon": 4}).agent
            with closing(make_trainer(bare, agent, library=library)) as trainer:
                first, seen = trainer.policy(), torch.ones(1, 15)
                trainer.train(1)
                assert not torch.equal(first(seen), trainer.policy()(seen))


def test_the_command_trains_resumes_and_reaches_the_config(cli):
    changes = "episode_length_s=0.5", "env.rewards.smooth_reward.weight=0"
    result = train(
        cli, f"mjlab:{TASK}", "--library=rsl_rl", "--num-envs=8", "--iterations=1", *changes
    )
    assert (result["length"], result["return"]) == (10, 0)
    config = runs.Run("run").config()
    assert (config.agent.hidden, config.agent.entropy) == ((64, 64), 0.01)
    runs.resume(runs.Run("run"), 2)
    assert runs.Run("run").load_checkpoint()["env"]["counter"] == 2 * config.agent.horizon
    code, _, errors = cli("train", TASK, "--algo=grpo", "--num-envs=8")
    assert (code, "agent.grpo.clone: this simulator cannot" in errors) == (2, True)


def test_a_misspelt_term_is_named():
    with pytest.raises(InputError, match=r'env\.rewards: has no setting "smoth_reward". Did you'):
        gaitway.make(TASK, overrides={"env.rewards.smoth_reward.weight": 1})
