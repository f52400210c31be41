"""The dotted-path rule, from Python, YAML, JSON and the command line."""

import json
import re
from contextlib import suppress

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from samples import SLIDER, constant, env_on, idle, near

import gaitway
from gaitway import InputError, Reward, Term, terms
from gaitway.config import (
    apply,
    describe,
    dump_yaml,
    flatten,
    match,
    parse_assignments,
    per_name,
    read_config,
)
from gaitway.runs import RunConfig
from gaitway.tasks.loading import load_task

VELOCITY = load_task("velocity")
LIFT = "rewards.trot.lift"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", f"{LIFT}: 0.001".encode()),
        ("a.yaml", b"rewards:\n  trot:\n    lift: 1e-3\n"),
        ("a b é.yml", b"\xef\xbb\xbfrewards:\r\n  trot.lift: 1E-3 # m/s\r\n"),
        ("a.yaml", f"{LIFT}: 0.001".encode("utf-16")),
        ("a.json", b'\xef\xbb\xbf{\r\n\t"rewards": {"trot": {"lift": 1e-3}}}'),
    ],
)
def test_files_give_what_python_gives(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    changed = apply(VELOCITY, read_config(tmp_path / name))
    assert changed == apply(VELOCITY, {LIFT: 0.001}) != VELOCITY
    assert changed.rewards["trot"]["lift"] == 0.001


@pytest.mark.parametrize(
    ("word", "path", "value"),
    [
        (f"{LIFT}=1e-3", LIFT, 0.001),
        ("agent.iterations=1e3", "agent.iterations", 1000),
        ("agent.hidden=[8, 4]", "agent.hidden", [8, 4]),
        ("agent.symmetry=false", "agent.symmetry", False),
        ("agent.target_kl=null", "agent.target_kl", None),
        ("robot.feet=[FH][LR]", "robot.feet", "[FH][LR]"),
        ("robot.feet=[a, b]", "robot.feet", ["a", "b"]),
        ("robot.base=1", "robot.base", "1"),
        ("robot.base=no", "robot.base", "no"),
        ("robot.stiffness..*_knee=40", "robot.stiffness", {".*_knee": 40}),
        ("robot={delay: 2}", "robot.delay", 2),
    ],
)
def test_command_line_values(word, path, value):
    assert flatten(apply(VELOCITY, parse_assignments([word])))[path] == value


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            {"rewards.trot.lfit": 1},
            'rewards.trot.lfit: unknown setting of trot(). Did you mean "lift"? '
            "Settings: command, lift, rest_with, weight.",
        ),
        ({"rewards.alvie.weight": 1}, 'rewards.alvie: unknown term. Did you mean "alive"?'),
        ({"rewards.alvie": None}, 'Did you mean "alive"?'),
        ({"episode_second": 1}, 'episode_second: unknown setting. Did you mean "episode_seconds"?'),
        ({"agent.gama": 1}, 'agent.gama: unknown setting. Did you mean "gamma"?'),
        ({LIFT: "wide"}, f"{LIFT}: expected a number, not 'wide'"),
        ({LIFT: True}, "expected a number, not True"),
        ({LIFT: float("nan")}, "expected a number, not nan"),
        ({"agent.epochs": 2.5}, "agent.epochs: expected a whole number, not 2.5"),
        ({"agent.epochs": 0}, "agent.epochs: must be above 0"),
        ({"agent.activation": "rleu"}, 'Did you mean "relu"?'),
        ({"commands.velocity.vx": [1]}, "expected [a number, a number], not [1]"),
        ({"rewards.alive": 3}, "rewards.alive: holds settings (weight)"),
        ({"rewards.new": {"func": "is_alive"}}, "rewards.new.weight: this setting is needed"),
        ({"rewards.new": {"func": "is_alvie", "weight": 1}}, 'Did you mean "is_alive"?'),
        ({"rewards.new": {"func": "no_such_module:f"}}, 'cannot import "no_such_module"'),
        ({LIFT: 1, "rewards": {"trot": {"lift": 2}}}, f"{LIFT}: is given twice"),
        ({"control_dt": 0.025}, "control_dt: 0.025 s is not a whole number of steps"),
        ({"episode_seconds": -1}, "episode_seconds: must be above 0"),
        (
            {"rewards.posture.joints": "front_left_kne"},
            'rewards.posture: "front_left_kne" matches none of the joints. '
            'Did you mean "front_left_knee"?',
        ),
        ({"actions.legs.joints": "(a"}, 'actions.legs.joints: "(a" is not a regular expression'),
        ({"robot.stiffness": {"wing": 1}}, 'robot.stiffness: "wing" matches none'),
        ({"robot.stiffness": -1}, "robot.stiffness: front_left_roll cannot have -1"),
        ({"robot.file": "nowhere.xml"}, "robot.file: there is no file"),
        ({"commands.velocity.vx": [1, -1]}, "commands.velocity.vx: a range"),
        ({"commands.velocity.seconds": [0, 1]}, "commands.velocity.seconds: needs 0 <"),
        ({"commands.gait": None}, 'the task has no command "gait"'),
        ({"observations.policy": None}, 'a group called "policy"'),
        ({"observations.policy.joint_pos.history": 0}, "joint_pos.history: must be from 1"),
        (
            {"events.reset.x.func": "is_alive"},
            "events.reset.x: here, is_alive is called with (env, mask)",
        ),
        ({"rewards.x": {"func": "QfTerm", "weight": 1}}, "(it is not callable)"),
        ({"sensors.x.func": "is_alive"}, "is_alive is not a subclass of Sensor"),
        ({"sensors.x": {"func": "ContactSensor", "against": ".*"}}, "must be one geom"),
        ({"rewards.alive.weight": float("inf")}, "rewards.alive.weight: must be finite"),
        ({"rewards.x": {"func": "track_ang_vel_z_exp", "weight": 1, "std": 0}}, "rewards.x.std"),
        ({"events.startup.x": {"func": "reset_root_state_uniform", "x": [1, 2]}}, "would undo"),
        ({"actions.legs.func": "is_alive"}, "is not a subclass of ActionTerm"),
        (
            {"rewards.x": {"func": "joint_pos", "weight": 1}},
            "rewards.x: must give shape (num_envs,), not shape (1, 12)",
        ),
    ],
)
def test_bad_settings_are_refused_at_load(overrides, message):
    with pytest.raises(InputError, match=re.escape(message)):
        gaitway.make("velocity", overrides=overrides)


def test_bad_declarations_are_refused_at_load(mjcf):
    with pytest.raises(InputError, match=r'rewards\.r\.vlaue: unknown.*Did you mean "value"'):
        env_on(mjcf(SLIDER), rewards={"r": Reward(1.0, constant, vlaue=2)})
    with pytest.raises(InputError, match="width: is no setting, since it is not after a"):
        env_on(mjcf(SLIDER), rewards={"r": Reward(1.0, lambda env, width=1: 0, width=2)})
    with pytest.raises(InputError, match='"weight", a name that Reward reserves'):
        env_on(mjcf(SLIDER), rewards={"r": Reward(1.0, lambda env, *, weight=1: 0)})
    with pytest.raises(InputError, match=r'no task "cartpol"\. Did you mean "cartpole"'):
        gaitway.make("cartpol")


def test_terms_are_added_changed_and_removed():
    removed = dict.fromkeys(["upright", "centred", "calm"])
    added = {"func": "samples:constant", "weight": 10, "value": 3}
    overrides = {"rewards": removed | {"gift": added}, "rewards.alive.weight": 5}
    overrides["rewards.object"] = Reward(1.0, constant, value=15)
    env = gaitway.make("cartpole", overrides=overrides)
    assert env.step(idle(env))[1].item() == near((5 + 10 * 3 + 15) * 0.02)
    assert list(load_task("cartpole").rewards) == ["alive", *removed]


def test_a_direct_env_takes_overrides_by_its_signature():
    env = gaitway.make(
        "cartpole-direct", overrides={"episode_seconds": 5, "jitter": 0, "offset": 0}
    )
    assert env.max_episode_length == 250
    assert not env.get_observations()["policy"].any()
    with pytest.raises(InputError, match='Did you mean "force"'):
        gaitway.make("cartpole-direct", overrides={"forse": 1})


def test_a_registered_task_is_found_by_name():
    gaitway.register("short")(lambda: apply(load_task("cartpole"), {"episode_seconds": 1}))
    assert gaitway.make("short").max_episode_length == 50
    with pytest.raises(InputError, match="built-in"):
        gaitway.register("velocity")(lambda: None)


def test_a_saved_config_keeps_its_terms_and_their_order(tmp_path):
    changed = apply(VELOCITY, {"observations.policy.command": None, "rewards.wobble": None})
    command = Term(terms.generated_commands, command="velocity")
    changed = apply(changed, {"observations.policy.command": command})
    file = tmp_path / "config.yaml"
    file.write_text(dump_yaml({"format": 1, "task": "velocity"} | describe(changed)))
    assert "gaitway://tasks/quadruped.xml" in file.read_text()
    loaded = RunConfig.of(None, file).task
    assert list(flatten(loaded).items()) == list(flatten(changed).items())
    assert list(loaded.observations["policy"])[-1] == "command"


def test_paths_in_a_file_start_at_its_folder(tmp_path):
    (tmp_path / "c.yaml").write_text("task: velocity\nrobot.file: my robots/a.xml\nseed: 4")
    config = RunConfig.of(None, tmp_path / "c.yaml")
    assert (config.task.robot["file"], config.seed) == (tmp_path / "my robots" / "a.xml", 4)


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(28))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "a: 1\na: 2", 'line 2: found duplicate key "a"'),
        ("a.json", '{"a": 1, "a": 2}', 'duplicate key "a"'),
        ("a.yaml", "a: 1\n\tb: 2", "line 2"),
        ("a.json", '{"a": 1,}', "line 1"),
        ("a.yaml", "- 1", "expected settings"),
        ("a.yaml", "a: !!python/name:os.getcwd", "could not determine a constructor"),
        ("a.yaml", "a: " + "[" * 5000, "nested|depth"),
        ("a.json", "[" * 100_000, "nested more than 32"),
        ("a.yaml", "a: &a [*a]", "nested more than 32"),
        ("a.yaml", BOMB, "at most 100,000 values"),
        ("a.yaml", "#" * 300_000, "at most 256 KiB"),
    ],
    ids=range(11),
)
def test_bad_files_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*({message})"):
        read_config(tmp_path / name)


PATHS = sorted(path for path in flatten(VELOCITY) if not path.endswith("func"))


@given(st.sampled_from([p for p in PATHS if p.endswith("weight")]), st.floats(allow_nan=False))
def test_an_override_changes_its_setting_and_no_other(path, value):
    expected = flatten(VELOCITY) | {path: value}
    nested = value
    for name in reversed(path.split(".")):
        nested = {name: nested}
    typed = parse_assignments([f"{path}={json.dumps(value).replace('Infinity', '.inf')}"])
    for overrides in {path: value}, nested, typed:
        assert flatten(apply(VELOCITY, overrides)) == expected


@given(st.sampled_from(PATHS), st.text("01.e-[]{}:, *&!'\"anul", max_size=8))
def test_any_typed_value_is_taken_or_refused_by_its_path(path, text):
    try:
        outcome = flatten(apply(VELOCITY, parse_assignments([f"{path}={text}"]))).keys()
    except InputError as error:
        outcome = [str(error).partition(": ")[0]]
    assert path in outcome


NAMES = st.text(max_size=6) | st.sampled_from(["1e3", "no", "null", "2026-01-02", "<<", "=", "0x1"])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
CARTPOLE = load_task("cartpole")
PARTS = sorted({name for path in flatten(CARTPOLE) for name in path.split(".")} - {"func"})


@given(st.dictionaries(NAMES, DATA, max_size=4))
def test_what_is_saved_is_read_back_whatever_its_names(tmp_path_factory, data):
    file = tmp_path_factory.getbasetemp() / "saved.yaml"
    file.write_bytes(dump_yaml(data).encode())
    assert read_config(file) == data


@given(DATA)
def test_a_value_typed_as_json_means_what_it_does_in_a_file(value):
    text = json.dumps(value, ensure_ascii=False).replace("Infinity", ".inf")
    assume(" #" not in text and text.isprintable())
    assert parse_assignments([f"a.b={text}"])["a.b"].parsed == value


@given(st.sampled_from(sorted(flatten(CARTPOLE))), st.integers(0, 3), st.data())
def test_any_value_at_any_path_is_refused_or_gives_a_task_that_can_be_saved(path, cut, data):
    more = data.draw(st.lists(st.sampled_from([*PARTS, "", "params"]), max_size=2))
    path = ".".join([*path.removesuffix(".func").split(".")[: -cut or None], *more])
    before = flatten(CARTPOLE)
    with suppress(InputError):
        changed = apply(CARTPOLE, {path: data.draw(DATA)})
        assert flatten(apply(CARTPOLE, describe(changed), exact=True)) == flatten(changed)
    assert flatten(CARTPOLE) == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "task: velocity\r\nrobot.stiffness:\r\n  genou_arrière: 1e-3\r\n"),
        ("a.JSON", '{"task": "velocity",\r\n"robot.stiffness": {"genou_arrière": 1e-3}}\r\n'),
    ],
    ids=["yaml", "json"],
)
def test_a_config_reads_the_same_as_windows_saves_it(tmp_path, encoding, name, text):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert RunConfig.of(None, tmp_path / name).task.robot["stiffness"] == {"genou_arrière": 0.001}


def test_an_unknown_task_is_named_with_its_file(tmp_path):
    (tmp_path / "a.yaml").write_text("task: Cartpole")
    with pytest.raises(InputError, match=r'a\.yaml: there is no task "Cartpole"'):
        RunConfig.of(None, tmp_path / "a.yaml")


@pytest.mark.parametrize("prefix", ["", "robot/"])
def test_patterns_match_whole_names(prefix):
    names = [prefix + name for name in ("passive", "j1", "j10")]
    assert match("j1", names, "joints") == [1]
    assert match("j.*", names, "joints") == [1, 2]
    assert match(("j10", ".*"), names, "joints") == [2, 0, 1]
    assert per_name({"j1": 3, "j.*0": 4}, names, 7) == [7, 3, 4]
    with pytest.raises(InputError, match=f"Joints: {prefix}passive, {prefix}j1, {prefix}j10"):
        match("j", names, "joints")
    with pytest.raises(InputError, match=f'"j1" gives {prefix}j1 3, and "j.\\*" gives it 4'):
        per_name({"j1": 3, "j.*": 4}, names, 0)
