"""A divergence is named, saved and replayed, and a run that is overrun by them stops."""

import math
from pathlib import Path

import pytest
import torch
from replay import as_on_a_gpu
from run_helpers import small

import gaitway
from gaitway import GaitwayError, runs
from gaitway.rl import PPO

SEEN = {}


def brittle(env):
    """Where it fails depends on the start, the physics and each action since."""
    SEEN[int(env.steps)] = env.scene.read("qpos").clone()
    speed = env.robot.joint_vel("slider")[:, 0]
    return torch.where((env.episode_length_buf == 9) & (speed > 0.5), math.nan, 0.0)


def spoilt(env, *, rows: int = 1, since: int = 0, every: int = 1):
    is_bad = (env.steps > since) & (env.steps % every == 0)
    return torch.where((env.all_rows.cumsum(0) <= rows) & is_bad, math.nan, 0.0)


def config_with(term, algo="ppo", **agent):
    agent = {"num_envs": 8, "iterations": 3, "horizon": 8} | agent
    return small("cartpole", algo=algo, agent=agent, **{"rewards.bad": term | {"weight": 1.0}})


@pytest.mark.parametrize("algo", ["ppo", "grpo"])
def test_a_saved_state_leads_to_the_very_same_fault(tmp_path, algo):
    config = config_with({"func": brittle}, algo, num_envs=16, iterations=2, horizon=24)
    run = runs.train(config.changed({"episode_seconds": 0.6}), tmp_path)
    trained, files = dict(SEEN), runs.saved_divergences(run)
    assert len(files) == 2
    for file in files:
        env, action, case = runs.rewind(run, file)
        assert file.name == f"step-{case.step}-env-{case.row}.pt"
        assert (int(env.steps), case.cause) == (case.step - 1, "rewards.bad")
        assert env.step(action)[4]["diverged"][case.row]
        assert torch.equal(SEEN[case.step][case.row], trained[case.step][case.row])


def test_few_files_are_kept_and_one_bad_env_does_not_stop_a_run(cli, caplog):
    run = runs.train(config_with({"func": spoilt}, iterations=9), "run")
    assert "env 0 diverged on step 1, in rewards.bad," in caplog.text
    assert "Replay it with: gaitway replay run --trust" in caplog.text
    sizes = [file.stat().st_size for file in runs.saved_divergences(run)]
    assert len(sizes) == 5
    assert max(sizes) < 20_000
    code, out, _ = cli("replay", "run", "--trust")
    assert code == 0
    assert "on step 9, in rewards.bad. Replayed, it diverges again, in rewards.bad\n" in out
    text = run.config_file.read_text()
    run.config_file.write_text(text.replace("rows: 1", "rows: 0"))
    assert cli("replay", "run", "--trust")[1].count("Replayed, it does not diverge") == 5


def test_a_run_stops_if_most_worlds_diverge_and_keeps_its_last_sound_checkpoint(cli):
    config = config_with({"func": spoilt, "rows": 5, "since": 16}, save_seconds=0, eval_every=None)
    with pytest.raises(GaitwayError, match=r"most worlds diverge \(5 of 8\).* iteration 3") as stop:
        runs.train(config, "run")
    assert "env 0 diverged on step 17, in rewards.bad" in str(stop.value)
    run = runs.Run("run", trust=True)
    assert run.load_checkpoint()["learner"]["iteration"] == 2
    assert runs.replay(run, Path("run/divergences/stop.pt"))[1] == "rewards.bad"
    code, _, err = cli("resume", "run", "--trust")
    assert (code, "error: most worlds diverge" in err) == (1, True)


def test_mishaps_between_sound_episodes_do_not_add_up_to_a_stop(tmp_path):
    config = config_with({"func": spoilt, "every": 8}, num_envs=1, horizon=4, iterations=20)
    run = runs.train(config.changed({"episode_seconds": 0.08}), tmp_path)
    assert len(runs.saved_divergences(run)) == 5
    assert run.load_checkpoint()["learner"]["iteration"] == 20


def test_half_of_the_worlds_are_not_most(tmp_path):
    run = runs.train(config_with({"func": spoilt, "rows": 4}), tmp_path)
    assert run.load_checkpoint()["learner"]["iteration"] == 3


def test_weights_that_overflow_in_an_updates_last_step_are_not_saved(tmp_path, monkeypatch):
    def ruinous(self, iterate=PPO.iterate):
        figures = iterate(self)
        next(self.actor.parameters()).data.fill_(math.nan)
        return figures

    monkeypatch.setattr(PPO, "iterate", ruinous)
    with pytest.raises(GaitwayError, match="not finite"):
        runs.train(small(agent={"iterations": 1}), tmp_path)
    assert runs.Run(tmp_path).load_checkpoint()["learner"]["iteration"] == 0


def test_a_captured_step_names_its_rows_when_asked_between_steps(caplog):
    term = {"func": spoilt, "rows": 2, "since": 8, "every": 10, "weight": 1.0}
    with as_on_a_gpu():
        env = gaitway.make("cartpole", 4, overrides={"rewards.bad": term})
        for step in range(1, 13):
            env.step(torch.tensor([[0], [0], [0], [math.nan if step == 9 else 0]]))
        assert env.is_captured
        assert not caplog.text
        cases = env.divergences.pop()
        assert cases == [(3, 9, "action"), (0, 10, "rewards.bad"), (1, 10, "rewards.bad")]
        assert "env 3 diverged on step 9, in action" in caplog.text
        env.step(torch.zeros(4, 1))
        assert (env.is_captured, env.divergences.pop()) == (True, [])
