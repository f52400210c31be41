"""GRPO, and what it shares with PPO: schedules, evaluations and the best checkpoint."""

import math
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from probes import Copycat, Recall, tiny
from run_helpers import assert_same_checkpoint, logged, scalars, small
from samples import Counter, flat, near

import gaitway
from gaitway import InputError, runs
from gaitway.config import Grpo
from gaitway.policy import Controller
from gaitway.rl import GRPO, make_trainer
from gaitway.rl.grpo import group_advantages


def test_advantages_by_hand():
    # Two groups of two. Row 1 ends after one step, and what it earns later is another episode's.
    rewards = torch.tensor([[1.0, 1, 5, 5], [2, 999, 3, 3]])
    mask = torch.tensor([[True] * 4, [True, False, True, True]])
    found = group_advantages(rewards, mask, gamma=0.5, group_size=2)
    assert flat(found) == near([1, -1, 0, 0, 1, 0, 0, 0], 1e-3)


@given(st.integers(0, 10**6), st.floats(0.1, 1))
def test_advantages_are_standard_scores_of_returns(seed, gamma):
    rng = np.random.default_rng(seed)
    rewards, lengths = rng.normal(size=(5, 8)).astype(np.float32), rng.integers(1, 6, 8)
    mask = np.arange(5)[:, None] < lengths
    returns = np.array(
        [
            [sum(gamma ** (k - t) * rewards[k, i] for k in range(t, lengths[i])) for i in range(8)]
            for t in range(5)
        ]
    )
    groups = returns.reshape(5, 2, 4)
    scores = (groups - groups.mean(2, keepdims=True)) / (groups.std(2, keepdims=True) + 1e-12)
    found = group_advantages(torch.tensor(rewards), torch.tensor(mask), gamma=gamma, group_size=4)
    assert flat(found) == near(flat(scores.reshape(5, 8) * mask), 0.01)


@pytest.mark.parametrize("clone", [True, False])
def test_luck_is_no_advantage_among_clones(clone):
    mass = {"func": "randomize_mass", "bodies": "cube", "scale": [0.5, 2]}
    overrides = {
        "events.reset.mass": mass,
        "observations.policy.joint_vel.noise": 0.1,
        "episode_seconds": 0.25,
    }
    env = gaitway.make("push-cube", 8, overrides=overrides)
    grpo, seen = GRPO(env, tiny(initial_std=1e-9, grpo=Grpo(group_size=4, clone=clone))), []
    step = env.step
    env.step = lambda action: (
        seen.append(env.scene.backend.parameter("body_mass")[:, -1].clone()),
        step(action),
    )[1]
    with torch.no_grad():
        first, second = grpo.collect(), grpo.collect()
    for values in first["actor_input"].transpose(0, 1), seen[0]:
        alike = [torch.allclose(values[0], row, atol=1e-4) for row in values]
        assert alike == [True] + [clone] * 3 + [False] * 4
    assert (first["advantages"].abs().max() < 0.05) == clone
    assert not torch.allclose(first["actor_input"][0], second["actor_input"][0], atol=1e-3)


def test_only_a_rows_first_episode_counts():
    class Uneven(Counter):
        def terminations(self):
            return {"fell": self.count[:, 0] >= torch.tensor([1, 3])}

    grpo = GRPO(Uneven(limit=50), tiny(grpo=Grpo(group_size=2)))
    grpo.train(1)
    summary = grpo.env.statistics.pop()
    assert (grpo.samples, summary.episodes, summary.mean_length) == (6, 2, 2)
    normalizer = grpo.actor.normalizer  # which saw 0 in one row, and 0, 1 and 2 in the other
    assert (normalizer.count.item(), normalizer.mean.item()) == (4, 0.75)
    assert "critic" not in grpo.state_dict()


@pytest.mark.parametrize(
    ("env", "settings", "least"),
    [(Recall, {"memory": "gru"}, 0.8), (Copycat, {"hidden": (32,), "gamma": 0.0}, -0.4)],
)
def test_it_learns_a_memory_and_discrete_actions(env, settings, least):
    grpo = GRPO(
        env(256), tiny(epochs=4, minibatches=2, learning_rate=0.01, target_kl=None, **settings)
    )
    grpo.train(25)
    grpo.env.statistics.pop()
    grpo.train(26)
    assert grpo.env.statistics.pop().mean_return > least


def test_it_fine_tunes_a_ppo_run_and_the_kl_keeps_it_near(tmp_path):
    def actions(run):
        controller = Controller(runs.export(run))
        return controller({"policy": np.eye(4) / 10}, controller.initial_state(4))["action"]

    def tuned(name, iterations, **grpo):
        agent = {"num_envs": 64, "iterations": iterations, "target_kl": None}
        settings = {"agent.grpo": {"reference": ppo.path} | grpo, "episode_seconds": 1}
        return runs.train(small(algo="grpo", agent=agent, **settings), tmp_path / name)

    ppo = runs.train(small(agent={"iterations": 8}), tmp_path / "ppo")
    start, free, held, part = (
        actions(ppo),
        tuned("free", 12),
        tuned("held", 12, kl=50),
        tuned("part", 5, kl=50),
    )
    assert np.abs(actions(held) - start).max() < np.abs(actions(free) - start).max() / 3
    reference, weights = (
        held.load_checkpoint()["learner"]["reference"],
        ppo.load_checkpoint()["learner"]["actor"],
    )
    assert all(torch.equal(reference[name], weights[name]) for name in weights)

    for overrides, message in (
        ({"algo": "grpo", "agent.hidden": [3]}, "has another network than this task's"),
        ({"algo": "ppo"}, "is for --algo grpo"),
        ({"algo": "grpo", "agent.grpo.reference": ppo.config_file}, "is no checkpoint"),
        ({"algo": "grpo", "agent.grpo.group_size": 3}, "3 does not divide the 8 envs"),
    ):
        with pytest.raises(InputError, match=message):
            runs.train(small(**{"agent.grpo.reference": ppo.path} | overrides), tmp_path / "bad")
    shutil.rmtree(ppo.path)
    runs.resume(part, 12)
    assert_same_checkpoint(held.path, part.path)


@pytest.mark.parametrize(
    ("library", "algo"),
    [("gaitway", "ppo"), ("gaitway", "grpo"), ("sb3", "ppo"), ("torchrl", "ppo")],
)
@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("linear", [1, 0.75, 0.5, 0.25]),
        ("cosine", [1, 0.5 + math.sqrt(1 / 8), 0.5, 0.5 - math.sqrt(1 / 8)]),
    ],
)
def test_a_schedule_sets_the_rate(library, algo, schedule, shares):
    agent, rates = tiny(iterations=4, schedule=schedule, target_kl=None), []
    trainer = make_trainer(Counter(8), agent, library=library, algo=algo)
    trainer.train(4, lambda figures: rates.append(1e3 * figures["policy/learning_rate"]))
    assert rates == near(shares if library == "sb3" else [*shares[1:], 0])  # used, or next to be


def test_with_a_target_a_schedule_lowers_that():
    trainer = make_trainer(Counter(), tiny(iterations=4, schedule="linear", target_kl=0.04))
    assert trainer.adapted(1e-3, kl=0.03) == pytest.approx(1e-3)
    with pytest.raises(InputError, match=r"agent\.schedule: skrl's PPO sets its own rate"):
        make_trainer(Counter(), tiny(schedule="linear"), library="skrl")


@pytest.mark.parametrize("algo", ["ppo", "grpo"])
def test_evaluations_keep_the_best_checkpoint_and_change_nothing(cli, tmp_path, algo):
    def config(**agent):
        wild = {
            "num_envs": 8,
            "learning_rate": 0.2,
            "target_kl": None,
            "memory": "gru",
            "memory_size": 4,
        }
        return small(algo=algo, episode_seconds=1, agent=wild | agent)

    run = runs.train(config(iterations=4, eval_every=2), tmp_path / "run")
    runs.resume(run, 11)
    steps, returns = logged(run.path, "eval/return"), scalars(run.events_folder, "eval/return")
    best = run.load_checkpoint(best=True)
    assert steps == [2, 4, 6, 8, 10, 11]
    assert (best["learner"]["iteration"], best["score"]) == (
        steps[np.argmax(returns)],
        near(max(returns)),
    )
    plain = runs.train(
        config(iterations=best["learner"]["iteration"], eval_every=None), tmp_path / "plain"
    )
    assert (cli("export", run.path, "--best")[0], cli("export", plain.path)[0]) == (0, 0)
    assert run.policy_file.read_bytes() == plain.policy_file.read_bytes()
    assert "has no best checkpoint" in cli("export", plain.path, "--best")[2]


def test_a_reference_with_other_actions_is_refused(tmp_path):
    ppo = runs.train(small("reach"), tmp_path / "ppo")
    tuning = {"algo": "grpo", "agent.grpo.reference": ppo.checkpoint_file}
    noisy = small("reach", **tuning | {"observations.policy.joint_pos.noise": 0.01})
    assert runs.train(noisy, tmp_path / "noisy").load_checkpoint()["learner"]["iteration"] == 2
    with pytest.raises(InputError, match=r"trained with actions\.arm\.func at 'DeltaQposTerm'"):
        runs.train(small("reach", **tuning | {"actions.arm.func": "QfTerm"}), tmp_path / "bad")


@pytest.mark.parametrize("target_kl", [0.02, None])
def test_fine_tuning_a_narrow_policy_neither_overflows_nor_jumps(tmp_path, target_kl):
    ppo = runs.train(small(agent={"iterations": 1, "initial_std": 1e-3}), tmp_path / "ppo")
    agent = {"iterations": 1, "target_kl": target_kl, "grpo": {"reference": ppo.path, "kl": 0.05}}
    run = runs.train(small(algo="grpo", agent=agent), tmp_path / "grpo")
    before, after = (
        x.load_checkpoint()["learner"]["actor"]["network.4.weight"] for x in (ppo, run)
    )
    # Each of the 16 steps moves a weight by about the learning rate, at most.
    assert 0 < (after - before).abs().max() < 16 * (1e-5 if target_kl else 1e-3) * 1.5
