"""skrl's own runner on our wrapper, and on its own."""

import pytest
import torch
from probes import Careless, Copycat, Falling, Readable
from run_helpers import scalars
from samples import flat, near
from skrl.envs.wrappers.torch import wrap_env
from skrl.utils.runner.torch import Runner

import gaitway
from gaitway import InputError
from gaitway.rl.skrl import ExactRunner, SkrlVecEnvWrapper


def config(steps=4, critic="STATES", **agent):
    def model(kind, source, output):
        network = [{"name": "net", "input": source, "layers": [1], "activations": "relu"}]
        return {"class": kind, "network": network, "output": output}

    models = {"separate": True, "policy": model("GaussianMixin", "OBSERVATIONS", "ACTIONS")}
    quiet = {"write_interval": 0, "checkpoint_interval": 0}
    ppo = {"class": "PPO", "rollouts": steps, "discount_factor": 0.5, "gae_lambda": 1.0}
    trainer = {"class": "SequentialTrainer", "timesteps": steps, "close_environment_at_exit": False}
    return {
        "seed": 1,
        "models": models | {"value": model("DeterministicMixin", critic, "ONE")},
        "memory": {"class": "RandomMemory", "memory_size": -1},
        "agent": ppo | {"experiment": quiet} | agent,
        "trainer": trainer,
    }


def theirs(env):
    return wrap_env(env, wrapper="isaaclab")


@pytest.mark.parametrize(
    ("wrap", "env", "kind", "flag", "target"),
    [
        (SkrlVecEnvWrapper, Careless, Runner, False, 3),
        (SkrlVecEnvWrapper, Careless, Runner, True, 6),
        (SkrlVecEnvWrapper, Careless, ExactRunner, False, 16),
        (theirs, Readable, ExactRunner, False, 16),
    ],
)
def test_one_import_makes_time_outs_exact(wrap, env, kind, flag, target):
    runner = kind(wrap(env()), config(time_limit_bootstrap=flag))
    for parameter in runner.agent.value.parameters():
        parameter.data.fill_(parameter.dim() - 1)
    runner.run()
    memory = runner.agent.memory
    assert flat(memory.get_tensor_by_name("observations")[:, 0]) == [10, 20, 10, 20]
    assert memory.get_tensor_by_name("returns")[1, 0].item() == near(target)


def test_its_own_wrapper_accepts_a_built_in_task():
    env = gaitway.make("velocity", 4)
    runner = Runner(theirs(env), config())
    runner.run()
    assert runner.agent.memory.get_tensor_by_name("states").shape == (4, 4, 51)
    assert env.steps == 4


def test_every_episode_counts_once_in_its_log(tmp_path):
    experiment = {"directory": str(tmp_path), "experiment_name": "a", "write_interval": 24}
    runner = Runner(
        SkrlVecEnvWrapper(Falling()), config(24, critic="OBSERVATIONS", experiment=experiment)
    )
    runner.run()
    runner.agent.writer.close()
    tags = "reward/one", "metric/height", "ending/fell"
    assert [scalars(tmp_path / "a", tag) for tag in tags] == [[2], [8], [1]]


def test_a_single_env_is_not_reset_twice():
    env = Careless(num_envs=1)
    Runner(SkrlVecEnvWrapper(env), config(8)).run()
    assert len(env.resets) == 1


@pytest.mark.parametrize("kind", ["discrete", "matrix"])
def test_dicts_and_shaped_actions_go_through(kind):
    env = Copycat(64, kind=kind)
    adapter = SkrlVecEnvWrapper(env)
    observations, _ = adapter.reset()
    assert torch.equal(observations[:, 13:], env.wanted.reshape(64, -1))  # keys in sorted order
    adapter.step(torch.full((64, env.wanted[0].numel()), 0 if kind == "discrete" else -3.0))
    assert set(flat(env.action)) == {-1}


def test_an_agent_without_exact_time_outs_is_refused():
    settings = config(**{"class": "A2C"})
    with pytest.raises(InputError, match="IPPO and MAPPO have exact time-outs, and not a2c"):
        ExactRunner(SkrlVecEnvWrapper(Careless()), settings)
