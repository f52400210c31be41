"""The report of a run, the comparison of several, and the log that both are drawn from."""

import json
import math
import os
import re
import shutil
from itertools import count
from pathlib import Path

import lxml.html
import numpy as np
import pytest
import torch
from run_helpers import scalars, small

import gaitway
from gaitway import runs
from gaitway.env.statistics import StepRewards
from gaitway.report import write_report
from gaitway.report.charts import Axis
from gaitway.report.record import MOST_POINTS, Record
from gaitway.runs import Run
from gaitway.runs.events import EventLog, read_history

OLD = Path(__file__).parent / "fixtures" / "format-1"


def page(file):
    return lxml.html.parse(str(file)).getroot()


def rows(root, title):
    found = root.xpath("//section[h2=$title]//tbody/tr", title=title)
    return [[cell.text_content() for cell in row] for row in found]


def logged_run(path, figures, seed=0):
    """A run that has only a config, and a log of `figures` by iteration."""
    path.mkdir(parents=True)
    agent = {"num_envs": 10, "horizon": 4, "iterations": len(figures)}
    (path / "config.yaml").write_text(json.dumps({"format": 1, "seed": seed, "agent": agent}))
    log = EventLog(path / "events", 1)
    for iteration, values in enumerate(figures, 1):
        log.write(iteration, values)
    log.close()
    return Run(path)


def test_the_reward_per_step_is_the_mean_of_the_steps_whether_or_not_episodes_end():
    with gaitway.make("cartpole-direct", 5, overrides={"episode_seconds": 0.2}) as env:
        rewards, ends = StepRewards(env.statistics), []
        for _ in range(6):
            given = torch.stack([env.step(torch.ones_like(env.action))[1] for _ in range(4)])
            ends.append(env.statistics.pop())
            figures = rewards.figures(ends[-1], 20)
            assert figures.pop("per_step/reward") == pytest.approx(given.mean().item(), rel=1e-4)
            assert sum(figures.values()) == pytest.approx(given.mean().item(), rel=1e-4)
        assert {bool(summary.episodes) for summary in ends} == {True, False}

        env.reset()  # as GRPO does, which drops the episodes under way
        given = [env.step(torch.zeros_like(env.action))[1] for _ in range(env.max_episode_length)]
        figures = rewards.figures(env.statistics.pop(), 5 * len(given))
        assert figures["per_step/reward"] == pytest.approx(torch.stack(given).mean().item(), 1e-4)


def test_the_log_reads_as_tensorboard_reads_it():
    history = read_history(OLD / "events")
    assert len(history.figures) == 13
    for tag, values in history.figures.items():
        assert values[~np.isnan(values)].tolist() == scalars(OLD / "events", tag)


def test_a_log_survives_kills_and_leaves_out_the_time_between_sessions(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", count(1000).__next__)  # a second for each event
    # The second session dies before it logs anything. The last record of each is cut short.
    for first, last, value in (1, 132, 1.0), (129, 128, 2.0), (127, 130, 3.0):
        log = EventLog(tmp_path, first)
        for iteration in range(first, last + 2):
            log.write(iteration, {"ab"[iteration % 2]: value, "sparse": math.nan})
        log.close()
        file = max(tmp_path.iterdir())
        file.write_bytes(file.read_bytes()[:-7])
    history = read_history(tmp_path)
    assert history.iterations.tolist() == list(range(1, 131))
    assert history.seconds.tolist() == [1] * 130
    assert history.figures.keys() == {"a", "b"}
    np.testing.assert_array_equal(history.figures["a"][-6:], [np.nan, 1, np.nan, 3, np.nan, 3])
    np.testing.assert_array_equal(history.figures["b"][-6:], [1, np.nan, 3, np.nan, 3, np.nan])


def test_a_long_curve_is_thinned_and_every_episode_counts_alike(tmp_path):
    pair = [
        {"episode/count": n, "episode/return": x, "ending/fell": 1} for n, x in [(1, 8), (3, 4)]
    ]
    record = Record(logged_run(tmp_path / "run", pair * 2 * MOST_POINTS))
    x, y = record.curve("episode/return")
    assert y.tolist() == [5] * MOST_POINTS
    assert (x[0], record.steps) == ((40 + 3 * 80 + 120 + 3 * 160) / 8, 160 * MOST_POINTS)
    assert set(record.curve("ending/fell")[1]) == {50}
    root = page(write_report(record.run))
    assert rows(root, "Why episodes ended") == [["fell", "960", "50.0%", ""]]


@pytest.mark.parametrize(
    ("low", "high", "labels"),
    [
        (0, 337_920, "0 100k 200k 300k"),
        (-0.31, 0.25, "\N{MINUS SIGN}0.2 0 0.2"),
        (9997, 10001, "9997 9998 9999 10000 10001"),
        (1e-5, 4e-5, " ".join(f"{n}e\N{MINUS SIGN}5" for n in "1234")),
        (500, 500, "460 480 500 520 540"),
    ],
)
def test_an_axis_has_round_ticks_that_can_be_told_apart(low, high, labels):
    axis = Axis(low, high, 0, 100, 5)
    assert " ".join(map(axis.label, axis.ticks)) == labels


def test_an_old_run_gets_a_whole_report_that_goes_with_its_policy(cli, monkeypatch):
    monkeypatch.setattr("gaitway.tasks.walk_test.SEGMENT_SECONDS", 1.5)
    monkeypatch.setattr("gaitway.runs.evaluation.EPISODES", 1)
    shutil.copytree(OLD, "old")
    assert cli("report", "old") == (0, "Wrote old/report.html\n", "")
    root, result = page("old/report.html"), json.loads(Path("old/eval.json").read_text())
    assert result.keys() == json.loads((OLD / "eval.json").read_text()).keys()
    assert root.xpath("//h1/span/text()") == ["Passed" if result["passed"] else "Not passed"]
    assert f"{result['velocity_error']:.4g}m/s, at most 0.15" in root.text_content()
    assert len(root.xpath("//b[@class='bad']")) == 3  # it stands still, so only its falls pass
    assert {"loss/value", "Yaw rate", "Footfalls"} <= set(root.xpath("//figcaption/b/text()"))
    changed = [row[0] for row in rows(root, "Settings that differ from the defaults")]
    assert "agent.num_envs" in changed
    assert not [path for path in changed if path.startswith("robot.")]  # which were inferred
    assert root.xpath("//@src | //@href | //script") == ["data:,"]
    assert not re.search(r"url\(|@import|\bnan\b", Path("old/report.html").read_text())

    walk = json.loads(Path("old/details.json").read_text())["walk"]
    errors = np.subtract(walk["achieved"], walk["commanded"])
    assert np.hypot(*errors.T[:2]).mean() == pytest.approx(result["velocity_error"], abs=2e-4)
    assert np.abs(errors[:, 2]).mean() == pytest.approx(result["yaw_rate_error"], abs=2e-4)
    index = walk["commanded"].index(walk["commands"][0])
    assert np.mean(walk["velocity"][50:75], 0) == pytest.approx(walk["achieved"][index], abs=1e-3)
    bars = [path.count("H") for path in root.xpath("//path[contains(@class, 'stance')]/@d")]
    assert bars == [len(spans) for spans in walk["stances"].values()]
    assert (len(bars), min(bars) > 0) == (4, True)


def test_a_run_with_no_verdict_says_so_and_lists_only_what_was_changed(cli, monkeypatch):
    changes = {"agent": {"num_envs": 2, "iterations": 1}, "rewards.smooth": None}
    run = runs.train(small("velocity", **changes, **{"rewards.level.weight": -1}), "run")
    runs.resume(run, 2)
    assert cli("report", "run")[0] == 0
    root = page(run.report_file)
    assert root.xpath("//h1/span/text()") == ["Not evaluated"]
    assert f"{2 * 2 * run.config().agent.horizon} env steps" in root.text_content()
    assert [row[:2] for row in rows(root, "Settings that differ from the defaults")] == [
        ["rewards.level.weight", "-1.0"],
        ["rewards.smooth", "absent"],
        ["agent.num_envs", "2"],
        ["agent.iterations", "2"],
    ]
    monkeypatch.setattr("gaitway.runs.exporting.to_onnx", lambda env, policy: b"another")
    runs.export(run)
    assert not run.report_file.exists()
    run.eval_file.write_text("{}")
    runs.export(run)  # the same controller, whose verdict stands
    assert run.eval_file.exists()


def test_a_users_text_stays_text(cli):
    text = '"><script>é&amp;</style><!--'
    run = logged_run(Path("<b>&lt;"), [{f"per_step/reward/{text}": 1, "loss/x": math.inf}], text)
    run.write_json(run.eval_file, {"passed": None, text: text})
    assert cli("compare", run.path, logged_run(Path("other"), []).path)[0] == 0
    for file in write_report(run), "compare.html":
        root = page(file)
        assert root.xpath("//script | //h1/b") == []
        assert text in root.xpath("//figcaption/b/text()")
        assert "<b>&lt;" in root.text_content()


def test_compare_overlays_runs_and_replaces_only_its_own_file(cli):
    for seed, name in enumerate(["a/run", "b/run"]):
        run = logged_run(Path(name), [{"per_step/reward": x} for x in range(3 + seed)], seed)
    run.write_json(run.eval_file, {"passed": True, "return": 12.5})
    run.policy_file.touch()
    for _ in range(2):
        code, out, _ = cli("compare", "a/run", "b/run", "a/run/")
        assert (code, out.splitlines()[-1]) == (0, "Wrote compare.html")
    root = page("compare.html")
    assert [[*row[:2], row[3], row[5]] for row in rows(root, "Verdicts")] == [
        ["a/run", "Not evaluated", "120", "\N{EN DASH}"],
        ["b/run", "Passed", "160", "12.5"],
    ]
    differing = rows(root, "Settings in which they differ")
    assert differing == [["seed", "0", "1"], ["agent.iterations", "3", "4"]]
    assert root.xpath("//path/title/text()") == ["a/run: last 2", "b/run: last 3"] * 2

    os.utime(run.policy_file, (0, 0))  # as after a resume that was interrupted
    assert cli("compare", "b/run")[0] == 0
    assert rows(page("compare.html"), "Verdicts")[0][1] == "Passed of an earlier policy"

    before = write_report(run).read_bytes()
    assert b"Training went on after it was exported" in before
    for words, reason in [
        (["--out", run.report_file], "gaitway compare did not write it"),
        (["--out", "a", "--force"], "is not a file"),
        (["--out", "no/x.html"], "there is no folder"),
        (["a"], "a is not a run"),
    ]:
        code, _, err = cli("compare", "a/run", *words)
        assert (code, reason in err, run.report_file.read_bytes()) == (2, True, before)
    assert cli("compare", "a/run", "--out", run.report_file, "--force")[0] == 0
    assert run.report_file.read_bytes() != before
