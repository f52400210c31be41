"""skrl's IPPO and MAPPO on multi-agent envs, and every other learner on their single-agent form."""

import json
import signal

import pytest
import torch
from probes import Careless, tiny
from run_helpers import assert_same_checkpoint, logged, small
from samples import flat, near
from skrl.envs.wrappers.torch import MultiAgentEnvWrapper, wrap_env
from skrl.utils.runner.torch import Runner
from test_library_runs import PAIRINGS
from test_multi_agent import CHOICES, TASK, Pair
from test_skrl import config

import gaitway
from gaitway import InputError, PerAgentEnv, runs
from gaitway.rl import LIBRARIES, make_trainer
from gaitway.rl.skrl import ExactRunner, SkrlVecEnvWrapper
from gaitway.runs import Run

each_algo = pytest.mark.parametrize("algo", ["ippo", "mappo"])

# With V(x) = x and a discount of 0.5, the second target is r + final / 2, and the first follows.
TARGETS = {
    "ippo": {"a": [9, 16] * 2, "b": [78, 152] * 2},
    "mappo": {"a": [751.5, 1501] * 2, "b": [753, 1502] * 2},
}


def make_values_their_input(learner):
    for value in learner.values.values():
        for parameter in value.parameters():
            parameter.data.fill_(parameter.dim() - 1)


def targets(learner):
    return {k: flat(x.get_tensor_by_name("returns")[:, 0]) for k, x in learner.memories.items()}


def config_of(algo, **more):
    settings = config(critic="STATES" if algo == "mappo" else "OBSERVATIONS", **more)
    settings["agent"]["class"] = algo.upper()
    return settings


@each_algo
@pytest.mark.parametrize(
    "wrap",
    [
        SkrlVecEnvWrapper,
        lambda env: SkrlVecEnvWrapper(PerAgentEnv(env)),
        lambda env: wrap_env(PerAgentEnv(env), wrapper="isaaclab-multi-agent"),
    ],
)
def test_time_outs_are_exact_in_a_users_script(algo, wrap):
    runner = ExactRunner(wrap(Pair()), config_of(algo))
    make_values_their_input(runner.agent)
    runner.run()
    assert targets(runner.agent) == TARGETS[algo]


def test_the_stock_agent_takes_the_wrapper_and_bootstraps_from_the_next_episode():
    none = {"learning_rate_scheduler_kwargs": {"a": {}, "b": {}}}
    runner = Runner(SkrlVecEnvWrapper(Pair()), config_of("ippo", time_limit_bootstrap=True, **none))
    make_values_their_input(runner.agent)
    runner.run()
    assert targets(runner.agent) == {"a": [4, 6] * 2, "b": [28, 52] * 2}


@each_algo
@pytest.mark.parametrize("fails", [False, True])
def test_time_outs_are_exact_in_our_trainer_and_failures_are_not_bootstrapped(algo, fails):
    class Ending(Pair):
        def terminations(self):
            return {"fell": (self.episode_length_buf == 2) & fails}

    agent = tiny(hidden=(), gamma=0.5, lam=1.0, normalize=False)
    trainer = make_trainer(Ending(), agent, library="skrl", algo=algo)
    make_values_their_input(trainer.learner)
    trainer.train(1)
    failed = {"a": [1.5, 1] * 2, "b": [3, 2] * 2}
    assert targets(trainer.learner) == (failed if fails else TARGETS[algo])


@each_algo
def test_the_controller_is_each_agents_live_policy_on_its_own_columns(algo, exported):
    env = gaitway.make(TASK, 8)
    trainer = make_trainer(env, tiny(learning_rate=0.01), library="skrl", algo=algo)
    trainer.train(3)
    controller, learner = exported(env, trainer.policy()), trainer.learner
    seen = torch.randn(50, 7, generator=torch.Generator().manual_seed(0))
    own = {"cart": seen[:, :4], "pendulum": seen[:, 4:]}
    with torch.no_grad():
        _, outputs = learner.act(own, dict.fromkeys(own, seen[:, :6]), timestep=0, timesteps=1)
    live = torch.cat([outputs[agent]["mean_actions"] for agent in own], 1).clamp(-1, 1)
    assert live.std(0).min() > 0.01
    found = controller({"policy": seen}, controller.initial_state(50))["action"]
    assert flat(found) == near(flat(live))


@each_algo
def test_discrete_agents_train_without_a_state_of_the_envs_own(algo):
    env = Pair(16, actions=CHOICES, has_state=False)
    trainer = make_trainer(env, tiny(), library="skrl", algo=algo)
    trainer.train(1)
    assert set(flat(env.given["a"])) == {-1, 0, 1}
    assert trainer.policy()(torch.ones(1, 2))[0].numpy() in env.single_action_space


@each_algo
def test_a_resume_is_exact(tmp_path, algo):
    def interrupt(progress):
        if progress.iteration == 2:
            signal.raise_signal(signal.SIGINT)

    agent = {"num_envs": 8, "iterations": 4, "horizon": 4, "hidden": [8], "epochs": 2}
    settings = small(TASK, agent=agent, episode_seconds=0.1, library="skrl", algo=algo)
    runs.train(settings, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt, match="after iteration 2"):
        runs.train(settings, tmp_path / "parts", interrupt)
    runs.resume(Run(tmp_path / "parts"))
    assert_same_checkpoint(tmp_path / "whole", tmp_path / "parts")
    for tag in "loss/value", "loss/value/cart", "policy/learning_rate/pendulum":
        assert logged(tmp_path / "parts", tag) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("sim", "rl"),
    [("cpu", "cpu"), *(pytest.param(*pair, marks=pytest.mark.gpu) for pair in PAIRINGS)],
)
def test_the_two_devices_are_independent(sim, rl):
    env = gaitway.make(TASK, 4, sim, overrides={"episode_seconds": 0.06})
    trainer = make_trainer(env, tiny(), rl, library="skrl", algo="mappo")
    trainer.train(2)
    trainer.load_state_dict(trainer.state_dict())
    assert trainer.learner.memories["cart"].get_tensor_by_name("returns").device.type == rl
    assert trainer.policy()(torch.zeros(3, 7)).shape == (3, 2)


def test_a_native_setting_may_differ_by_agent():
    agent = tiny(skrl={"learning_rate": {"a": 0.5, "b": 0.25}})
    optimizers = make_trainer(Pair(), agent, library="skrl", algo="mappo").learner.optimizers
    assert [optimizers[name].param_groups[0]["lr"] for name in "ab"] == [0.5, 0.25]


@pytest.mark.parametrize(
    ("library", "algo"), [("gaitway", "ppo"), ("skrl", "ippo"), ("skrl", "mappo")]
)
def test_the_pendulum_is_solved_before_its_last_iteration(cli, library, algo):
    words = f"train {TASK} --library {library} --algo {algo} --iterations 40 --out run"
    code, out, err = cli(*words.split())
    assert (code, err, out.splitlines()[-1]) == (0, "", "PASSED")
    assert json.loads(Run("run").eval_file.read_text())["survived"] >= 0.95


@pytest.mark.parametrize("library", list(LIBRARIES))
def test_every_ppo_takes_the_single_agent_form(library):
    env = gaitway.make(TASK, 4, overrides={"episode_seconds": 0.06})
    trainer = make_trainer(env, tiny(), library=library)
    trainer.train(2)
    assert (env.steps, trainer.policy()(torch.zeros(3, 7)).shape) == (8, (3, 2))
    trainer.close()


def test_skrl_is_given_the_single_agent_form_only_on_request():
    assert isinstance(SkrlVecEnvWrapper(Pair()), MultiAgentEnvWrapper)
    runner = ExactRunner(SkrlVecEnvWrapper(Pair(), single_agent=True), config())
    for parameter in runner.agent.value.parameters():
        parameter.data.fill_(parameter.dim() - 1)
    runner.run()
    assert flat(runner.agent.memory.get_tensor_by_name("returns")[:2, 0]) == [754.5, 1503]
    with pytest.raises(InputError, match=r"ppo trains one agent.*single_agent=True"):
        ExactRunner(SkrlVecEnvWrapper(Pair()), config())
    with pytest.raises(InputError, match="ippo trains several agents, and the env has one"):
        ExactRunner(SkrlVecEnvWrapper(Careless()), config_of("ippo"))


@each_algo
def test_a_single_agent_task_is_refused_in_one_line(cli, algo):
    code, _, err = cli("train", "cartpole-direct", "--library", "skrl", "--algo", algo)
    assert (code, err.count("\n")) == (2, 1)
    assert f"algo: {algo} trains several agents, and this task has one" in err
