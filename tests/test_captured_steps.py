"""An env's step as one graph: on a stand-in for CUDA, and on CUDA itself where there is one."""

import itertools
from collections import deque
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from replay import as_on_a_gpu
from samples import SLIDER, Counter, flat, idle, sliders, task_on

import gaitway
from gaitway import Events, Interval, Metric, Observation, Reward, Term, terms
from gaitway.env.snapshot import Snapshot
from gaitway.env.tree import leaves
from gaitway.graphs import EAGER_CALLS
from gaitway.tasks.cartpole import cartpole
from gaitway.tasks.loading import load_task
from gaitway.tasks.registry import BUILT_IN

ROWS = 3


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def gpu(device):
    with on_a_gpu(device):
        yield device


def on_a_gpu(device):
    return as_on_a_gpu(strict=False) if device == "cpu" else nullcontext()


def rollout(env):
    """All that it gives over steps with time-outs, a divergence, and each way to move its state."""
    generator, record = torch.Generator().manual_seed(0), {}
    env.episode_length_buf = env.max_episode_length - torch.tensor([2, 5, 7])
    between = {
        5: lambda: record.update(saved=env.state_dict()),
        6: lambda: env.reset(seed=3, env_ids=[1]),
        7: lambda: env.load_state_dict(record["saved"]),
        9: lambda: env.reset_alike(torch.tensor([0, 0, 2])),
    }
    for step in range(10):
        between.get(step, str)()
        action = torch.rand(env.action.shape, generator=generator) - 0.5
        action[0] *= torch.nan if step == 8 else 1
        record[f"step {step}"] = dict(enumerate(env.step(action)))
        if hasattr(env, "scene"):
            record[f"qpos {step}"] = env.scene.read("qpos")
    figures = env.statistics.pop().figures() | getattr(env, "curriculum", {})
    assert figures["ending/diverged"] == 1
    assert figures["episode/count"] >= 4
    record["figures"] = {name: torch.tensor(float(value)) for name, value in figures.items()}
    return {path: x for path, x in leaves(record) if not path.startswith("saved")}


def assert_replays_as_it_runs(task, device, caplog):
    with gaitway.make(task, ROWS, device) as eager:
        eager.use_graph = False
        expected = rollout(eager)
    with on_a_gpu(device):
        # What is made with no device would be on the CPU beside a GPU, and here holds no values.
        with torch.device("meta"):
            env = gaitway.make(task, ROWS, device)
        with env:
            found = rollout(env)
            assert env.is_captured, caplog.text
    tolerance = 1e-5 if device == "cpu" else 1e-2  # a GPU adds contacts up in any order
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


def with_the_rest(name, **more):
    """A built-in task with more terms in each of its sections."""
    task = load_task(name)
    events, seen = more.pop("events", Events()), more.pop("seen", {})
    return replace(
        task,
        events=Events(*(vars(task.events)[key] | x for key, x in vars(events).items())),
        observations=task.observations | {"more": named(*seen)},
        **{section: getattr(task, section) | added for section, added in more.items()},
    )


def named(*listed):
    return {f"more{place}": term for place, term in enumerate(listed)}


def on_legs():
    rewards = [terms.track_lin_vel_xy_exp, terms.track_ang_vel_z_exp, terms.lin_vel_z_l2]
    rewards += [terms.joint_torques_l2, terms.feet_air_time, terms.feet_apart]
    options = {"noise": 0.1, "noise_std": 0.1, "bias": 0.1, "delay": 1, "history": 2, "clip": 1.0}
    task = with_the_rest(
        "velocity",
        sensors={
            "feet": Term(terms.ContactSensor),
            "hit": Term(terms.ContactSensor, threshold=1e6),
        },
        seen=[
            Observation(terms.joint_pos_rel, **options),
            Term(terms.contacts, sensor="feet"),
            Term(terms.body_pos, bodies=".*_shank"),
        ],
        rewards=named(*(Reward(1.0, term) for term in rewards)),
        metrics=named(Metric(terms.undesired_contacts, sensor="feet")),
        terminations=named(Term(terms.illegal_contact, sensor="hit")),
        events=Events(
            reset=named(
                Term(terms.reset_root_state_uniform, yaw=(-1, 1)),
                Term(terms.randomize_mass, bodies=".*thigh", scale=(0.9, 1.1)),
                Term(terms.randomize_com, x=(-0.01, 0.01)),
                Term(terms.randomize_gains, stiffness=(0.9, 1.1)),
                Term(terms.randomize_motor_strength, scale=(0.9, 1.1)),
            ),
            interval=named(Interval((0.02, 0.06), terms.randomize_friction, friction=(0.5, 1))),
        ),
        curricula=named(
            Term(terms.modify_reward_weight, term="alive", stages=((6, 1.0),)),
            Term(terms.scale_commands, stages=((5, 0.5),)),
        ),
    )
    return replace(task, robot=task.robot.replace(no_load_speed=40.0, delay=1))


def by_inverse_kinematics():
    pose = Term(terms.EefPoseTerm, pose_dim=6, relative=True, scale=0.02, iterations=2)
    task = with_the_rest(
        "reach",
        actions={"arm": pose, "grip": Term(terms.BinaryGripperTerm, joints=".*_finger")},
        sensors={"camera": Term(terms.Camera, body="hand", pos=(0.2, 0, 0), look_at=(0, 0, 0))},
        seen=[terms.ik_success, Observation(terms.camera_depth, noise=0.1, bias=0.1, delay=1)],
    )
    return replace(task, robot=task.robot.replace(simplify=False))


def in_operational_space():
    pose = Term(terms.OperationalSpaceTerm, relative=True, scale=0.02, pose_dim=6)
    return replace(load_task("reach"), control_dt=0.02, actions={"arm": pose})


def on_sliders(file):
    robot = {"stiffness": 10.0, "damping": 1.0, "tendons": "pull", "actuated": ("a", "b", "c")}
    return task_on(
        file,
        robot,
        actions={
            "pos": Term(terms.QposTerm, joints=("c", "a"), smoothing=0.5),
            "vel": Term(terms.QvelTerm, joints="b"),
            "pull": Term(terms.TendonTerm),
        },
        observations={"policy": {"sensed": Term(terms.sensor_data, sensors=".*")}},
    )


MORE = [on_legs, by_inverse_kinematics, in_operational_space]
PULLED = sliders(*"abc", actuators='<position tendon="pull" kp="5"/>') + (
    '<tendon><fixed name="pull"><joint joint="a" coef="1"/></fixed></tendon>'
    '<sensor><jointpos name="a" joint="a"/><jointvel name="b" joint="b"/></sensor>'
)


@pytest.mark.parametrize("task", [*BUILT_IN, *MORE])
def test_a_task_replays_as_it_runs(task, device, caplog):
    assert_replays_as_it_runs(task, device, caplog)


def test_joints_and_tendons_replay_as_they_run(mjcf, device, caplog):
    assert_replays_as_it_runs(on_sliders(mjcf(PULLED)), device, caplog)


def test_every_built_in_term_is_among_those_replayed(mjcf):
    def used(node):
        if isinstance(node, Term):
            yield node.func
        elif isinstance(node, dict | gaitway.Task | Events):
            for part in (node if isinstance(node, dict) else vars(node)).values():
                yield from used(part)

    tasks = map(load_task, [*BUILT_IN, *MORE, on_sliders(mjcf(PULLED))])
    covered = {func for task in tasks for func in used(task)}
    # Verdicts are not part of a step, and a biped differs from a quadruped only as it is built.
    covered |= {terms.survives, terms.metric_reaches, terms.return_reaches, terms.Biped}
    assert [name for name in terms.__all__ if getattr(terms, name) not in covered] == []


@pytest.mark.parametrize("name", ["cartpole-direct", "pendulum-multi-agent"])
def test_a_captured_env_keeps_the_contract(name, gpu):
    env = gaitway.make(name, 4, gpu)
    assert gaitway.check_env(env) == list(range(1, 11))
    assert env.is_captured


def test_results_are_ordinary_tensors_that_share_no_memory(gpu):
    env = warm(Counter(2, gpu))
    results = [x for _, x in leaves(dict(enumerate(env.step(idle(env)))))]
    assert len({x.untyped_storage().data_ptr() for x in results}) == len(results) == 12
    assert not any(x.is_inference() for x in results)


def warm(env):
    for _ in range(EAGER_CALLS + 1):
        env.step(idle(env))
    assert env.is_captured
    return env


def rewards_of(env, steps):
    return [round(env.step(idle(env))[1][0].item() / env.step_dt, 3) for _ in range(steps)]


def paying(term, device):
    return gaitway.make(replace(cartpole(), rewards={"mine": Reward(1.0, term)}), 2, device)


class Counting:
    def __init__(self, env):
        self.calls = -1  # making the env calls it once

    def __call__(self, env):
        self.calls += 1
        return env.all_rows * (self.calls % 7 == 0)


class Cycling:
    def __init__(self, env):
        self.turns = itertools.cycle([True] + [False] * 6)

    def __call__(self, env):
        return env.all_rows * next(self.turns)


class Listing:
    def __init__(self, env):
        self.past = deque()

    def __call__(self, env):
        self.past.append(0)
        return env.all_rows * (len(self.past) % 7 == 1)


def waiting(env):
    return env.all_rows * (int(env.steps) % 7 == 0)


CALLS = np.zeros(1)


def _counted():
    CALLS[0] += 1
    return bool(CALLS[0] % 7 == 1)


def with_a_global(env):
    return env.all_rows * _counted()


@pytest.mark.parametrize(
    ("term", "fault"),
    [
        (Counting, "changes rewards.mine.calls in Python"),
        (Cycling, "changes rewards.mine.turns in Python"),
        (Listing, "changes rewards.mine.past.2 in Python"),
        (with_a_global, "changes rewards.mine._counted.CALLS in Python"),
        (waiting, f"rewards.mine at {__file__}:{waiting.__code__.co_firstlineno + 1} reads a"),
    ],
)
def test_a_term_that_a_replay_would_freeze_is_named_and_keeps_working(gpu, term, fault, caplog):
    CALLS[0] = 0
    env = paying(term, gpu)
    assert rewards_of(env, 14) == [0, 0, 0, 0, 0, 0, 1] * 2
    (message,) = caplog.messages
    assert message.startswith("TaskEnv's step runs without a CUDA graph")
    assert fault in message


SETTINGS = SimpleNamespace(pay=[1.0])


def as_set(env):
    return env.all_rows * env.tensor(SETTINGS.pay)


def test_a_change_between_steps_is_followed_by_a_new_capture(gpu, monkeypatch, caplog):
    env = warm(paying(as_set, gpu))
    monkeypatch.setattr(SETTINGS, "pay", [2.0])
    assert (rewards_of(env, 5), env.is_captured) == ([2] * 5, True)
    SETTINGS.pay[0] = 3.0
    assert (rewards_of(env, 5), env.is_captured) == ([3] * 5, True)
    env.max_episode_length = 1
    assert env.step(idle(env))[3].all()
    assert not caplog.messages


class Scaled(Counter):
    scale = 1

    def observe(self):
        self.twice = self.count * 2
        return {"policy": self.twice}

    def rewards(self):
        return {"scale": self.all_rows * self.step_dt * self.scale}


def test_what_changes_too_often_is_named_and_keeps_working(gpu, caplog):
    env = Scaled(2, gpu)
    for env.scale in range(12):
        assert rewards_of(env, 2) == [env.scale] * 2
    (message,) = caplog.messages
    assert "env.scale keeps changing between steps" in message


def test_a_tensor_that_a_hook_assigns_stays_current_through_a_reset(gpu):
    env = warm(Scaled(2, gpu))
    env.reset()
    assert flat(env.twice) == [0, 0]
    env.step(idle(env))
    assert (flat(env.twice), env.is_captured) == ([2, 2], True)


def test_capture_can_be_turned_off(gpu, monkeypatch, caplog):
    env = warm(Scaled(2, gpu))
    env.use_graph = False
    assert (rewards_of(env, 1), env.is_captured) == ([1], False)
    monkeypatch.setenv("GAITWAY_GRAPHS", "0")
    env = paying(waiting, gpu)
    assert (rewards_of(env, 7)[-1], env.is_captured, caplog.messages) == (1, False, [])


def test_a_back_end_that_moves_its_memory_is_captured_again(gpu, mjcf, monkeypatch):
    env = warm(gaitway.make(task_on(mjcf(SLIDER)), 2, gpu))
    with monkeypatch.context() as patch:
        patch.setattr(env.scene.backend, "review", lambda: True)
        env.step(idle(env))
    assert not env.is_captured
    warm(env)


class Slotted:
    __slots__ = ("value",)
    shared = 0


def test_a_snapshot_sees_each_place_where_python_keeps_a_value():
    def read():
        return enclosed

    enclosed, slotted, number, luck = 0, Slotted(), torch.tensor(0), np.random.default_rng(0)
    roots = {"read": read, "slotted": slotted, "number": number, "luck": luck, "ignored": {}}
    before = Snapshot(roots, [roots["ignored"]])
    roots["ignored"]["key"] = 1
    assert before.is_current()
    enclosed = slotted.value = 1
    number += 1
    luck.random()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Slotted, "shared", 1)
        changes = Snapshot(roots, [roots["ignored"]]).changes(before)
    assert not before.is_current()
    assert changes == [
        "number",
        "luck",
        "read.enclosed",
        "slotted.value",
        "slotted.__class__.shared",
    ]
