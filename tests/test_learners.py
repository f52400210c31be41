"""Every library's learners behind `Trainer`."""

import numpy as np
import pytest
import torch
from probes import ACTIONS, OUTSIDE, UNBOUNDED, Copycat, Readable, Recall, tiny
from samples import Counter, flat, near
from stores import critic_of, live_action, moments_of, set_rate, transitions, value_targets
from torch import nn

import gaitway
from gaitway import GaitwayError, InputError
from gaitway.env.tree import leaves
from gaitway.rl import LIBRARIES, make_trainer
from gaitway.rl.memory import Memory, forget
from gaitway.runs.evaluation import run_episodes
from gaitway.runs.exporting import readings_of

each_library = pytest.mark.parametrize("library", list(LIBRARIES))
RECURRENT = ["gaitway", "rsl_rl", "rl_games", "torchrl"]


def probed(library, env, gamma=0.5, **settings):
    """The value targets of a PPO whose critic is the identity."""
    agent = tiny(hidden=(1,), activation="relu", gamma=gamma, lam=1.0, normalize=False, **settings)
    trainer = make_trainer(env, agent, library=library)
    for parameter in critic_of(library, trainer).parameters():
        parameter.data.fill_(parameter.dim() - 1)
    return value_targets(library, trainer)


@each_library
@pytest.mark.parametrize("critic", [True, False])
@pytest.mark.parametrize(
    ("values", "gamma", "ending", "target"),
    [
        ((10, 20, 30), 0.5, {}, 16),
        ((10, 20, 30), 0.5, {"fails": True}, 1),
        ((10, 20, 30), 0.5, {"finite": True}, 1),
        ((100, 2, 10), 0.9, {}, 10),
    ],
)
def test_the_value_target_in_the_learners_own_storage(
    library, critic, values, gamma, ending, target
):
    targets = probed(library, Readable(values, critic=critic, **ending), gamma)
    assert targets == near([1 + gamma * target, target] * 2, 1e-4)


@each_library
def test_the_next_episode_does_not_reach_back(library):
    assert probed(library, Readable(gift=1000)) == near([9, 16, 1009, 16], 1e-3)


@pytest.mark.parametrize("library", RECURRENT)
@pytest.mark.parametrize("memory", ["gru", "lstm"])
def test_a_recurrent_critic_values_a_final_observation_with_its_episode_in_mind(library, memory):
    def targets(values):
        agent = tiny(gamma=0.5, lam=0.0, normalize=False, memory=memory)
        return value_targets(library, make_trainer(Readable(values), agent, library=library))

    # With no λ, a target is the reward and the next value, whether or not the episode goes on.
    cut, going_on = targets((1, 2, 3)), targets((1, 2, 3, 4, 5, 6))
    assert cut == near(going_on[:2] * 2)
    assert cut[1] != near(1, 1e-4)


@pytest.mark.parametrize("library", OUTSIDE)
@pytest.mark.parametrize("fails", [False, True])
def test_sac_stores_the_true_next_observation(library, fails):
    trainer = make_trainer(Readable(fails=fails, critic=False), tiny(), library=library, algo="sac")
    trainer.train(1)
    following, terminal = transitions(library, trainer)
    assert (following, terminal) == (near([20, 30] * 2, 1e-4), [0, fails] * 2)


@pytest.mark.parametrize(
    ("library", "algo", "memory"),
    [(name, "ppo", None) for name in LIBRARIES]
    + [(name, "sac", None) for name in OUTSIDE]
    + [(name, "ppo", memory) for name in RECURRENT for memory in ("gru", "lstm")],
)
def test_the_exported_controller_matches_the_live_policy(exported, library, algo, memory):
    symmetric_critic = (
        {"observations.critic": None} if (library, algo) == ("rl_games", "sac") else {}
    )
    never_falls = {"terminations": {"tilted": None, "low": None}}
    env = gaitway.make("velocity", 5, overrides=symmetric_critic | never_falls)
    trainer = make_trainer(env, tiny(memory=memory, learning_rate=0.01), library=library, algo=algo)
    trainer.train(3)
    controller, frame, actions = exported(env, trainer.policy()), trainer.frame, []
    for step in range(20):
        if step % 10 == 0:
            obs, state, remembered = env.reset()[0], controller.initial_state(5), {}
        outputs = controller(readings_of(env), state)
        seen, flagged = frame.for_actor(obs)
        action = frame.for_env(live_action(library, trainer, seen, remembered), flagged)
        actions += flat(action.clamp(-6, 6))
        assert flat(outputs["action"]) == near(actions[-60:])
        obs, state = env.step(torch.tensor(outputs["action"]))[0], outputs["next_state"]
    assert np.std(actions) > 0.01


@each_library
def test_the_normaliser_is_saved_frozen_and_exported(library):
    agent = tiny(hidden=(1,), activation="relu")
    first, second = (make_trainer(Counter(), agent, library=library) for _ in range(2))
    for moment, value in zip(moments_of(library, first), (5, 4, 1000, 2), strict=False):
        moment.fill_(value)
    second.load_state_dict(first.state_dict())
    policy = second.policy()
    for parameter in policy.parameters():
        parameter.fill_(parameter.dim() - 1)
    assert [policy(torch.full((1, 1), 9.0)).item() for _ in range(100)] == near([2] * 100, 0.011)
    assert [x.item() for x in moments_of(library, second)[:3]] == [5, 4, 1000]


@each_library
def test_a_resumed_learner_adapts_from_the_saved_rate(library):
    agent = tiny(target_kl=10.0)
    first, second = (
        make_trainer(gaitway.make("cartpole", 8), agent, library=library) for _ in "ab"
    )
    first.train(10)
    set_rate(library, first, 2e-5)
    second.load_state_dict(first.state_dict())
    saved, loaded = (dict(leaves(trainer.state_dict())) for trainer in (first, second))
    assert [path for path in saved if not torch.equal(saved[path], loaded[path])] == []
    assert any("exp_avg_sq" in path or "square" in path for path in saved)
    reports = []
    second.train(
        11, lambda figures: reports.append((second.iteration, figures["policy/learning_rate"]))
    )
    # Each has one gradient step here. Some adapt the rate before they report it, and some after.
    assert reports in ([(11, pytest.approx(2e-5))], [(11, pytest.approx(3e-5))])


@pytest.mark.parametrize(
    ("library", "kind"),
    [
        (name, kind)
        for name in LIBRARIES
        for kind in ACTIONS
        if name != "rsl_rl" or kind == "matrix"
    ],
)
def test_shaped_and_discrete_actions_are_learnt_from_dicts(exported, library, kind):
    agent = tiny(
        hidden=(32,),
        epochs=4,
        minibatches=2,
        gamma=0.0,
        learning_rate=0.01,
        target_kl=0.05,
        initial_std=0.3,
    )
    trainer = make_trainer(Copycat(128, kind=kind), agent, library=library)
    trainer.train(25)
    env = Copycat(64, seed=1, kind=kind)
    controller = exported(env, trainer.policy())
    assert list(controller.input_shapes) == [
        "policy.seen.wanted",
        "policy.seen.picture",
        "policy.age",
    ]
    # Blind, the best mean error over the five steps is 0.25 a step, or more.
    assert run_episodes(env, controller).mean_return > -5 * 0.08


@pytest.mark.parametrize("library", RECURRENT)
@pytest.mark.parametrize("memory", ["gru", "lstm"])
def test_a_memory_is_learnt(library, memory):
    agent = tiny(memory=memory, epochs=4, minibatches=2, learning_rate=0.01, target_kl=None)
    trainer = make_trainer(Recall(128), agent, library=library)
    trainer.train(12)
    trainer.env.statistics.pop()
    trainer.train(15)
    assert trainer.env.statistics.pop().mean_return > 0.8  # without one it is 0


@pytest.mark.parametrize("flags", [[0, 0, 1], [False, False, True]])
def test_only_an_ended_row_is_forgotten(flags):
    assert forget(torch.ones(3, 2), torch.tensor(flags)).tolist() == [[1, 1], [1, 1], [0, 0]]


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_a_memory_steps_as_torchs_layer_does(kind):
    torch.manual_seed(0)
    memory, inputs = Memory(kind(3, 4, num_layers=2)), torch.randn(5, 2, 3)
    state = torch.zeros(2, memory.state_size)
    for step, expected in zip(inputs, memory.rnn(inputs)[0], strict=True):
        output, state = memory(step, state)
        assert flat(output) == near(flat(expected))
    with pytest.raises(InputError, match="RNN cannot be exported"):
        Memory(nn.RNN(3, 4))


@each_library
def test_ppo_neither_clips_nor_rescales_an_unbounded_action(library):
    env = Readable(actions=UNBOUNDED, num_envs=500)
    make_trainer(env, tiny(initial_std=3.0, activation="tanh"), library=library).train(1)
    assert env.actions[0].std() == near(3, 0.3)


@each_library
def test_the_process_is_left_as_it_was(library, capfd, tmp_path, monkeypatch):
    def settings():
        drawn = flat(torch.get_rng_state()), flat(np.random.get_state()[1])
        return drawn, torch.get_num_threads(), torch.get_float32_matmul_precision()

    monkeypatch.chdir(tmp_path)
    before = settings()
    trainer = make_trainer(gaitway.make("velocity", 4), tiny(), library=library)
    trainer.train(2)
    trainer.close()
    assert (settings(), *capfd.readouterr(), list(tmp_path.iterdir())) == (before, "", "", [])


@each_library
def test_an_overflowing_loss_stops_training(library):
    trainer = make_trainer(Readable(gift=3e38), tiny(epochs=3, normalize=False), library=library)
    with pytest.raises(GaitwayError, match="loss is not finite in iteration 1"):
        trainer.train(3)


@pytest.mark.parametrize(
    ("library", "native", "read", "value"),
    [
        ("rsl_rl", {"algorithm": {"gamma": 0.25}}, lambda t: t.alg.gamma, 0.25),
        (
            "rl_games",
            {"config.reward_shaper.scale_value": 2},
            lambda t: t.learner.rewards_shaper(torch.tensor(1.0)),
            2,
        ),
        (
            "rl_games",
            {"network.mlp.units": [3]},
            lambda t: t.learner.model.a2c_network.mu.in_features,
            3,
        ),
        (
            "sb3",
            {"policy_kwargs": "dict(net_arch=[3])"},
            lambda t: t.model.policy.action_net.in_features,
            3,
        ),
        (
            "rl_games",
            {"config.central_value_config.network.mlp.units": [3]},
            lambda t: t.learner.model.a2c_network.mu.in_features,
            8,
        ),
        ("rl_games", {"config.minibatch_size_per_env": 1}, lambda t: t.learner.minibatch_size, 2),
        ("torchrl", {"entropy_coeff": 0.1}, lambda t: t.loss.entropy_bonus, True),
        ("sb3", {"n_minibatches": 2}, lambda t: t.model.batch_size, 4),
        (
            "skrl",
            {
                "learning_rate_scheduler": "StepLR",
                "learning_rate_scheduler_kwargs": {"step_size": 3},
            },
            lambda t: t.learner.scheduler.step_size,
            3,
        ),
        ("torchrl", {"critic_coeff": 0.25}, lambda t: t.loss.critic_coeff, 0.25),
    ],
)
def test_native_settings_reach_the_library(library, native, read, value):
    trainer = make_trainer(Counter(), tiny(**{library: native}), library=library)
    assert read(trainer) == value
    trainer.train(1)


def test_an_sb3_schedule_spans_the_run():
    agent, rates = tiny(iterations=4, sb3={"learning_rate": "lin_0.004"}), []
    make_trainer(Counter(), agent, library="sb3").train(
        4, lambda f: rates.append(f["policy/learning_rate"])
    )
    assert rates == near([0.003, 0.002, 0.001, 0])


@pytest.mark.parametrize(
    ("library", "algo", "env", "settings", "message"),
    [
        ("sb4", "ppo", Counter, {}, 'library: there is no "sb4". Did you mean "sb3"'),
        ("gaitway", "sac", Counter, {}, "These have it: rsl_rl, rl_games, sb3, skrl, torchrl"),
        ("sb3", "ppo", Counter, {"memory": "gru"}, 'Stable-Baselines3\'s PPO cannot train a "gru"'),
        ("skrl", "ppo", Counter, {"memory": "lstm"}, 'skrl\'s PPO cannot train a "lstm"'),
        ("rsl_rl", "sac", Counter, {"memory": "gru"}, "RSL-RL's SAC cannot train"),
        ("rsl_rl", "ppo", lambda: Copycat(2), {}, "RSL-RL has only continuous actions"),
        (
            "rsl_rl",
            "ppo",
            Counter,
            {"memory": "gru", "rsl_rl": {"actor.rnn_type": "rnn"}},
            '"rnn" is neither',
        ),
        ("rl_games", "sac", Counter, {}, "cannot give its critic the critic group"),
        ("rsl_rl", "ppo", Counter, {"rsl_rl": {"algorithm.gama": 1}}, "gama"),
        (
            "rsl_rl",
            "ppo",
            Counter,
            {"rsl_rl": {"logger": "wandb"}},
            r"rsl_rl\.logger: has no effect",
        ),
        (
            "rsl_rl",
            "ppo",
            Counter,
            {"rsl_rl": {"algorithm.class_name": "PPO"}},
            "follows from --algo",
        ),
        (
            "rl_games",
            "ppo",
            Counter,
            {"rl_games": {"config.gama": 1}},
            r"config\.gama: RL Games does not read",
        ),
        (
            "rl_games",
            "ppo",
            Counter,
            {"rl_games": {"model.name": "continuous_a2c_tanh"}},
            "follows from",
        ),
        ("sb3", "ppo", Counter, {"sb3": {"vf_coef": "x"}}, r"cannot use agent\.sb3\.vf_coef"),
        ("sb3", "ppo", Counter, {"sb3": {"gama": 1}}, "gama"),
        (
            "sb3",
            "ppo",
            Counter,
            {"sb3": {"n_steps": 1}},
            r"sb3\.n_steps: cannot be given: it is agent\.horizon",
        ),
        ("skrl", "ppo", Counter, {"skrl": {"gama": 1}}, "gama"),
        ("skrl", "ppo", Counter, {"skrl": {"value_preprocessor": "print(1)"}}, "is not a choice"),
        ("skrl", "ppo", Counter, {"skrl": {"time_limit_bootstrap": False}}, "always bootstrapped"),
        ("torchrl", "ppo", Counter, {"torchrl": {"gama": 1}}, "gama"),
        ("torchrl", "sac", Counter, {"torchrl": {"gama": 1}}, "gama"),
        *[
            (name, "sac", lambda: Readable(actions=UNBOUNDED), {}, "Give the task bounded")
            for name in OUTSIDE
        ],
    ],
)
def test_what_a_library_cannot_do_is_refused_by_name(library, algo, env, settings, message):
    with pytest.raises(InputError, match=message):
        make_trainer(env(), tiny(**settings), library=library, algo=algo).train(1)


def test_a_missing_library_gives_its_install_command(monkeypatch):
    monkeypatch.setattr("gaitway.rl.libraries.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'rl-games is not installed.*"gaitway\[rl-games\]"'):
        make_trainer(Counter(), library="rl_games")


def test_rl_games_recurrent_critic_sees_each_observation_once():
    agent = tiny(memory="gru", normalize=False, learning_rate=1e-12, target_kl=None)
    trainer = make_trainer(Readable(range(20), num_envs=1), agent, library="rl_games")
    trainer.train(2)
    critic = trainer.learner.central_value_net
    expected = critic.model.a2c_network.rnn.rnn(torch.arange(8.0).view(8, 1, 1))[1]
    assert flat(critic.rnn_states[0]) == near(flat(expected))
