"""RL Games' own runner on the adapter."""

import math

import pytest
import torch
from gymnasium import spaces
from probes import UNBOUNDED, Careless, Copycat, Falling, tiny
from rl_games.common.algo_observer import IsaacAlgoObserver
from rl_games.torch_runner import Runner
from run_helpers import scalars
from samples import flat, near

from gaitway import InputError
from gaitway.rl.frame import Frame
from gaitway.rl.rl_games import RlGamesVecEnvWrapper, register_rl_games_env, use_exact_time_outs
from gaitway.rl.rl_games.settings import ppo_params


@pytest.fixture
def loaded(tmp_path):
    """Gives a runner with a config for an env. A runner changes torch's settings."""

    def load(env, horizon=4, **config):
        register_rl_games_env(RlGamesVecEnvWrapper(env, "cpu", math.inf, math.inf))
        agent = tiny(
            horizon=horizon, hidden=(1,), activation="relu", gamma=0.5, lam=1, normalize=False
        )
        params = ppo_params(agent, Frame.of(env, False), 8) | {"seed": 1, "torch_threads": 0}
        params["config"] |= {"name": "a", "full_experiment_name": "a", "env_name": "rlgpu"}
        params["config"] |= {"train_dir": str(tmp_path), "device": "cpu", "device_name": "cpu"}
        params["config"] |= {"num_actors": env.num_envs, "max_epochs": 1, "torch_compile": False}
        params["config"] |= {"reward_shaper": {}, "player": {"use_vecenv": True, "games_num": 2}}
        params["config"] |= config
        runner = Runner(IsaacAlgoObserver())
        runner.load({"params": params})
        return runner

    yield load
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("critic", [True, False])
@pytest.mark.parametrize(("exact", "scale", "target"), [(0, 1, 11), (1, 1, 16), (1, 0.1, 15.1)])
def test_one_call_makes_time_outs_exact(loaded, critic, exact, scale, target):
    runner = loaded(Careless(critic=critic), reward_shaper={"scale_value": scale})
    runner = use_exact_time_outs(runner) if exact else runner
    agent = runner.algo_factory.create(runner.algo_name, base_name="run", params=runner.params)
    for parameter in (agent.central_value_net if critic else agent.model).parameters():
        parameter.data.fill_(parameter.dim() - 1)
    agent.train()
    agent.writer.close()
    assert agent.experience_buffer.tensor_dict["rewards"][1, 0].item() == near(target)


def test_every_episode_counts_once_in_its_log_and_its_player_plays(loaded, tmp_path, capsys):
    runner = loaded(Falling(), horizon=24)
    runner.run({"train": True})
    runner.algo_observer.writer.close()
    tags = "Episode/reward/one", "Episode/metric/height", "Episode/ending/fell"
    assert [scalars(tmp_path / "a" / "summaries", tag) for tag in tags] == [[2], [8], [1]]
    (checkpoint,) = tmp_path.rglob("*.pth")
    loaded(Falling()).run({"train": False, "play": True, "checkpoint": str(checkpoint)})
    assert "av reward: 1.0 av steps: 1.0" in capsys.readouterr().out


def test_stretching_to_no_bounds_is_refused(loaded):
    runner = loaded(Careless(actions=UNBOUNDED), clip_actions=True)
    with pytest.raises(InputError, match="stretches actions to their bounds"):
        runner.run({"train": True})
    runner.algo_observer.writer.close()


def test_observations_and_states_are_clipped():
    adapter = RlGamesVecEnvWrapper(Careless(), "cpu", 15.0, 1.0)
    info = adapter.get_env_info()
    assert info["observation_space"] == info["state_space"] == spaces.Box(-15, 15, (1,))
    assert flat(adapter.reset()["obs"]) == [10, 10]
    obs, _, _, infos = adapter.step(torch.zeros(2, 1))
    assert flat(obs["obs"]) == flat(obs["states"]) == flat(infos["final_obs"]["obs"]) == [15, 15]
    assert RlGamesVecEnvWrapper(Careless(critic=False), "cpu", 15.0, 1.0).state_space is None


def test_dicts_are_flattened_and_discrete_actions_are_as_it_takes_them():
    adapter = RlGamesVecEnvWrapper(Copycat(3), "cpu")
    assert adapter.action_space == spaces.Tuple([spaces.Discrete(n) for n in (2, 3, 3, 2)])
    assert flat(adapter.reset()["obs"][0, 4:]) == near([0.2] * 12 + [0])
    adapter = RlGamesVecEnvWrapper(Copycat(3, kind="discrete"), "cpu")
    adapter.step(torch.tensor([0, 1, 2]))
    assert (adapter.action_space, flat(adapter.env.action)) == (spaces.Discrete(3), [-1, 0, 1])
