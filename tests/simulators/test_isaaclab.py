"""The real Isaac Lab, on a CPU, without Kit, and with local assets."""

import json
import select
import socket
import tempfile
from collections import deque
from contextlib import closing
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from local_assets import go_offline, local_settings
from twins import assert_final_is_the_twins, play, row, train

import gaitway
from gaitway import GaitwayError, InputError, runs
from gaitway.policy import Controller
from gaitway.rl import make_trainer
from gaitway.runs import RunConfig

ASSETS = tempfile.TemporaryDirectory()
go_offline(ASSETS.name)

MANAGED, DIRECT, AGENTS = "Isaac-Cartpole", "Isaac-Cartpole-Direct", "Isaac-Pendulum-MARL-Direct"
LIBRARIES = ["gaitway", "rsl_rl", "rl_games", "sb3", "skrl", "torchrl"]
ROWS = 8


def local(task, **more):
    return local_settings(task, ASSETS.name) | more


def typed(task):
    return [f"{path}={json.dumps(value)}" for path, value in local(task).items()]


def config_of(task):
    from isaaclab_tasks.utils import parse_env_cfg

    from gaitway.sources.settings import lay_onto

    cfg = parse_env_cfg(task, device="cpu", num_envs=ROWS)
    lay_onto(cfg, {path.removeprefix("env."): value for path, value in local(task).items()}, {})
    return cfg


def noisy(task):
    """The bare env, with all that makes computing an observation leave traces."""
    import isaaclab_tasks  # noqa: F401
    from isaaclab.utils import modifiers, noise

    cfg, gaussian = config_of(task), noise.GaussianNoiseCfg(std=0.1)
    model = noise.NoiseModelWithAdditiveBiasCfg(
        noise_cfg=gaussian, bias_noise_cfg=noise.GaussianNoiseCfg(std=0.1, operation="abs")
    )
    if task == MANAGED:
        group = cfg.observations.policy
        group.enable_corruption, group.history_length = True, 3
        group.joint_pos_rel.noise = gaussian
        group.joint_pos_rel.delay_min_lag = group.joint_pos_rel.delay_max_lag = 1
        group.joint_vel_rel.modifiers = [modifiers.IntegratorCfg(dt=0.1)]
    else:
        cfg.observation_noise_model = model if task == DIRECT else {"cart": model}
    env = gymnasium.make(task, cfg=cfg)
    if task == DIRECT:  # as the tasks do that keep a history of their own
        bare, observe = env.unwrapped, env.unwrapped._get_observations
        bare.calls, bare.past = 0, torch.zeros(ROWS, 4)
        bare.kept = SimpleNamespace(recent=deque(maxlen=1), up=torch.ones(1).expand(ROWS, 4))

        def remembering():
            bare.calls += 1
            bare.past[bare.episode_length_buf == 0] = 0
            seen, recent = observe()["policy"] * bare.kept.up, bare.kept.recent
            before = recent[0] * (bare.episode_length_buf > 0)[:, None] if recent else 0
            recent.append(seen)
            return {"policy": bare.past.mul_(0.5).add_(seen) + before}

        bare._get_observations = remembering
    return env


@pytest.mark.parametrize("task", [MANAGED, DIRECT, AGENTS])
def test_the_final_observation_is_a_twins_and_the_run_is_unchanged(task):
    with gaitway.as_env(noisy(task)) as env:
        assert_final_is_the_twins(env)
        ends, bare = {2: 3, 4: 1}, env.unwrapped
        ours = play(env, 8, ends)
        if task == DIRECT:
            calls = bare.calls
            play(env, 8, ends)
            assert bare.calls == calls + 9

        class Alone:
            """Isaac Lab's own steps, with nothing of ours in between."""

            def __getattr__(self, name):
                return getattr(env, name)

            @torch.inference_mode()
            def step(self, action):
                if task != AGENTS:
                    return bare.step(action)[0]["policy"].clone()
                seen = bare.step({"cart": action[:, :1], "pendulum": action[:, 1:]})[0]
                return torch.cat([seen["cart"], seen["pendulum"]], 1)

        for step, theirs in zip(ours, play(Alone(), 8, ends), strict=True):
            assert torch.equal(step[0]["policy"], theirs)
        assert ["log" in step[4] for step in ours] == [index in ends for index in range(8)]
        if task != AGENTS:  # whose own rule ends an episode one step before its limit
            assert gaitway.check_env(env) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("task", [MANAGED, DIRECT])
def test_the_warp_variants_give_final_observations(task):
    with gaitway.make(task, ROWS, overrides=local(task, frontend="warp")) as env:
        assert "Warp" in "".join(kind.__name__ for kind in type(env.unwrapped).__mro__)
        # Warp's own random state outlives a seed, so the twin is the cart's own motion.
        before = play(env, 4)[-1][0]["policy"]
        env.episode_length_buf[1] = env.max_episode_length - 1
        obs, _, _, truncated, extras = env.step(torch.zeros(ROWS, 1))
        final = extras["final_obs"]["policy"]
        assert truncated.tolist() == [index == 1 for index in range(ROWS)]
        expected = before[:, :2] + env.step_dt * (before[:, 2:] + final[:, 2:]) / 2
        torch.testing.assert_close(final[:, :2], expected, atol=3e-3, rtol=0)
        assert (final[1] != before[1]).all()
        assert (final != obs["policy"]).any(1).tolist() == truncated.tolist()


def test_an_end_that_was_not_captured_is_an_error_and_a_finite_horizon_terminates():
    with gaitway.make(DIRECT, ROWS, overrides=local(DIRECT, is_finite_horizon=True)) as env:
        _, _, terminated, truncated, _ = play(env, 2, {1: 5})[1]
        assert (terminated.nonzero().tolist(), truncated.any()) == ([[5]], False)
        with pytest.raises(InputError, match="one env in a process"):
            gaitway.make(DIRECT, ROWS, overrides=local(DIRECT))
        env.unwrapped._reset_envs_from_buffer = lambda: None
        with pytest.raises(GaitwayError, match="ended env 2 without calling _reset_idx"):
            play(env, 2, {1: 2})


def test_a_capture_adds_no_frame_to_a_cameras_stack():
    from isaaclab.utils.images import CameraFrameStack

    bare = gymnasium.make(DIRECT, cfg=config_of(DIRECT)).unwrapped
    bare.frames = CameraFrameStack(ROWS, "cpu", 2, channel_first=True)
    bare._get_observations = lambda: {
        "policy": bare.frames(bare.episode_length_buf.float().view(-1, 1, 1, 1))
    }
    with gaitway.as_env(bare) as env:
        obs, _, _, _, extras = play(env, 4, {3: 1})[3]
    assert (row(obs, 0).tolist(), row(extras["final_obs"], 1).tolist()) == ([3, 4], [3, 300])


def test_an_env_without_rewards_is_refused():
    from isaaclab.envs import ManagerBasedEnv

    bare = ManagerBasedEnv(config_of(MANAGED))
    with closing(bare), pytest.raises(InputError, match="ManagerBasedEnv is no RL env"):
        gaitway.as_env(bare)


@pytest.mark.parametrize("task", [MANAGED, DIRECT])
def test_every_learner_trains_with_the_tasks_own_config(task, exported):
    with gaitway.make(task, ROWS, overrides=local(task)) as env:
        for library in LIBRARIES:
            config = RunConfig.of(task).changed(local(task, library=library))
            assert (config.agent.num_envs, config.agent.hidden) == (4096, (32, 32))
            with closing(make_trainer(env, config.agent, library=library)) as trainer:
                first = trainer.policy()
                trainer.train(2)
                policy, seen = trainer.policy(), env.get_observations()["policy"]
            assert not torch.equal(first(seen), policy(seen))
        controller = exported(env, policy)
        action = controller({"policy": seen}, controller.initial_state(ROWS))["action"]
        np.testing.assert_allclose(action, policy(seen), atol=1e-5)


def test_each_librarys_registered_config_is_read():
    def agent(library, task=MANAGED, **more):
        return RunConfig.of(task).changed({"library": library} | more).agent

    assert (agent("rsl_rl").epochs, agent("rsl_rl").target_kl) == (5, 0.02)
    assert agent("rsl_rl").rsl_rl["algorithm.use_clipped_value_loss"] is True
    assert (agent("gaitway").entropy, agent("gaitway").rsl_rl) == (0.005, {})
    games = agent("rl_games")
    assert (games.num_envs, games.minibatches, games.learning_rate) == (4096, 8, 3e-4)
    assert games.rl_games["config.critic_coef"] == 4
    assert (agent("sb3").epochs, agent("sb3").minibatches, agent("sb3").iterations) == (20, 16, 16)
    assert (agent("skrl").iterations, agent("skrl").skrl["value_loss_scale"]) == (150, 2)
    assert agent("skrl", **{"agent.epochs": 3}).epochs == 3
    assert agent("skrl", AGENTS, algo="mappo").iterations == 300
    assert RunConfig.of(MANAGED).changed({"library": "rl_games"}).task["clip_actions"] == 1
    assert agent("sb3", "Isaac-Ant").hidden == (256, 256)
    assert RunConfig.of(MANAGED).task.unused == ("init_at_random_ep_len",)
    assert "agent.class" in RunConfig.of("IsaacContrib-Humanoid-AMP-Walk-Direct").task.unused


def test_the_command_as_isaac_labs_users_type_it(cli):
    words = "--task", MANAGED, "--rl_library", "torchrl", "--num_envs", ROWS, "--device", "cpu"
    result = train(cli, *words, "--max_iterations", 2, "episode_length_s=0.5", *typed(MANAGED))
    assert result["passed"] is None
    assert 1 <= result["length"] <= 30
    assert Controller("run/policy.onnx").metadata["control_dt"] == pytest.approx(1 / 60)
    runs.resume(runs.Run("run", trust=True), 3)  # its settings name local assets
    assert runs.Run("run").load_checkpoint()["env"]["counter"] == 3 * 16


def test_several_agents_train_apart_and_together():
    from isaaclab.envs import multi_agent_to_single_agent

    from gaitway.rl.rsl_rl import RslRlVecEnvWrapper
    from gaitway.rl.skrl import SkrlVecEnvWrapper

    with closing(gymnasium.make(AGENTS, cfg=config_of(AGENTS))) as bare:
        adapter = SkrlVecEnvWrapper(bare, ml_framework="torch")
        adapter.reset()
        seen, rewards, *_ = adapter.step(dict.fromkeys(adapter.agents, torch.zeros(ROWS, 1)))
        assert {agent: x.shape[1] for agent, x in seen.items()} == {"cart": 4, "pendulum": 3}
        assert torch.equal(rewards["cart"][:, 0], bare.unwrapped.reward_dict["cart"])
        agent = RunConfig.of(AGENTS).changed({"library": "skrl", "algo": "mappo"}).agent
        with closing(make_trainer(bare, agent, library="skrl", algo="mappo")) as trainer:
            trainer.train(1)
        joint = RslRlVecEnvWrapper(multi_agent_to_single_agent(bare))
        assert joint.step(torch.zeros(ROWS, 2))[3]["final_obs"]["policy"].shape == (ROWS, 7)


def test_a_script_changes_one_import_and_grpo_clones_starts():
    from gaitway.rl.rl_games import RlGamesVecEnvWrapper
    from gaitway.rl.rsl_rl import RslRlVecEnvWrapper
    from gaitway.rl.sb3 import Sb3VecEnvWrapper
    from gaitway.rl.skrl import SkrlVecEnvWrapper
    from gaitway.rl.torchrl import TorchRLWrapper

    with closing(gymnasium.make(MANAGED, cfg=config_of(MANAGED))) as bare:
        idle, lengths = torch.zeros(ROWS, 1), bare.unwrapped.episode_length_buf

        def time_out(adapter):
            adapter.reset()
            lengths[:] = 299
            return adapter

        rsl = time_out(RslRlVecEnvWrapper(bare, clip_actions=1.0))
        assert (rsl.unwrapped, rsl.cfg) == (bare.unwrapped, bare.unwrapped.cfg)
        extras = rsl.step(idle)[3]
        assert extras["time_outs"].all()
        assert "Episode_Reward/alive" in extras["log"]
        given = {"clip_actions": 1, "obs_groups": {"obs": ["policy"]}, "concate_obs_groups": False}
        config = {"params": {"env": given, "config": {"device": "cpu"}}}
        games = RlGamesVecEnvWrapper.from_agent_cfg(bare, config)
        assert time_out(games).step(idle)[3]["final_obs"]["obs"]["policy"].shape == (ROWS, 4)
        assert time_out(Sb3VecEnvWrapper(bare)).step(idle.numpy())[3][0]["TimeLimit.truncated"]
        assert time_out(SkrlVecEnvWrapper(bare, "torch")).step(idle)[3].all()
        assert time_out(TorchRLWrapper(bare)).rand_step()["next", "truncated"].all()

        env = gaitway.as_env(bare)
        env.reset_alike(torch.arange(ROWS) // 4 * 4)
        seen = env.step(idle)[0]
        torch.testing.assert_close(row(seen, 3), row(seen, 0))
        assert not torch.allclose(row(seen, 4), row(seen, 0))


@pytest.mark.parametrize(
    ("task", "overrides", "message"),
    [
        ("Isaac-Cartpol", {}, 'no task "Isaac-Cartpol". The nearest: Isaac-Cartpole'),
        (
            MANAGED,
            {"env.decimaton": 3},
            'env: has no setting "decimaton". Did you mean "decimation"',
        ),
        (MANAGED, {"env.sim.dt": "fast"}, "env.sim.dt: is 0.008.*, and cannot be 'fast'"),
        (MANAGED, {"rewards.alive": "off"}, 'has no preset "off"'),
        (MANAGED, {"rewards.alive.params.nope": 1}, 'alive.params: has no setting "nope"'),
        (MANAGED, {"scene.num_envs": 3}, "cannot be given: it is --num-envs"),
        (MANAGED, {"physics": "lava"}, "lava"),
    ],
)
def test_bad_input_is_named(task, overrides, message):
    with pytest.raises(InputError, match=message):
        gaitway.make(task, 2, overrides=overrides)


def test_nothing_is_fetched_unasked():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/cartpole.usd"
        with pytest.raises(
            InputError, match=r"would fetch env\.scene\.robot\.spawn\.usd_path from"
        ):
            gaitway.make(MANAGED, 2, overrides={"env.scene.robot.spawn.usd_path": address})
        assert select.select([server], [], [], 0)[0] == []
