"""Randomised drives, against what a 1 kg slider must do."""

import pytest
import torch
from samples import SLIDER, env_on, flat, near, rows, sliders

import gaitway
from gaitway import InputError, Term, terms
from gaitway.managers import Events

SERVO = {"stiffness": 100.0, "damping": 20.0}
AIM = {"aim": Term(terms.QposTerm, bound=10.0)}


def drawn(term, **settings):
    return Events(reset={"draw": Term(term, **settings)})


def test_strength_scales_the_effort_and_its_limit_and_never_compounds(mjcf):
    events = drawn(terms.randomize_motor_strength, scale=(0.5, 0.5))
    env = env_on(mjcf(SLIDER), robot={"effort_limit": 8.0}, events=events)
    for _ in range(10):
        env.reset()
    env.step(torch.tensor([[6.0], [100.0]]))
    assert flat(env.robot.joint_vel()) == near([3 * 0.02, 4 * 0.02])
    assert flat(env.robot.joint_effort()[:, -1]) == near([3, 4])


@pytest.mark.parametrize(
    "motor", [{}, {"no_load_speed": 2.0, "effort_limit": 500.0, "stall_effort": 30.0}]
)
@pytest.mark.parametrize("order", [1, -1])
def test_half_the_strength_is_twice_the_mass_whatever_the_gains(mjcf, motor, order):
    gains = "gains", Term(terms.randomize_gains, stiffness=(0.5, 1.5), damping=(0.5, 1.5))
    weak = "other", Term(terms.randomize_motor_strength, scale=(0.5, 0.5))
    heavy = "other", Term(terms.randomize_mass, scale=(2.0, 2.0))
    ends = []
    for other in weak, heavy:
        events = Events(reset=dict([gains, other][::order]))
        env = env_on(mjcf(SLIDER), robot=SERVO | motor, actions=AIM, events=events)
        for _ in range(15):
            env.step(torch.ones(2, 1))
        ends.append(flat(env.robot.joint_pos()))
    assert ends[0] == near(ends[1])
    assert ends[0][0] != ends[0][1]
    assert min(ends[0]) > 0.2


def test_a_biased_encoder_misleads_the_policy_and_the_drive_alike(mjcf):
    events = drawn(terms.randomize_encoder_bias, joints="b", bias=(0.05, 0.05))
    env = env_on(mjcf(sliders("a", "b")), robot=SERVO, actions=AIM, events=events)
    for _ in range(10):
        obs, _ = env.reset()
    assert flat(obs["policy"][0]) == near([0, 0.05])
    for _ in range(100):
        obs = env.step(torch.full((2, 2), 0.3))[0]
    assert flat(obs["policy"][0]) == near([0.3, 0.3])
    assert flat(env.robot.joint_pos()[0]) == near([0.3, 0.25])


@pytest.mark.parametrize("delay", [0, 2])
def test_each_env_has_its_own_latency_and_starts_with_nothing_queued(mjcf, delay):
    events = drawn(terms.randomize_latency, latency=(0.005, 0.03))
    env = env_on(mjcf(SLIDER), 300, robot={"delay": delay}, events=events)
    for _ in range(2):
        for _ in range(3):
            env.step(torch.ones(300, 1))
        missed = (12 - env.robot.joint_vel()[:, 0] / 0.005).round().long()  # of 12 substeps at 1 N
        assert torch.equal(missed, env.robot.actuation.latency + delay)
        counts = env.robot.actuation.latency.bincount().tolist()
        assert counts == [0, *[pytest.approx(50, abs=20)] * 6]
        env.reset()


def test_a_reset_redraws_only_its_rows(mjcf):
    reset = {
        "latency": Term(terms.randomize_latency, latency=(0.0, 0.5)),
        "bias": Term(terms.randomize_encoder_bias, bias=(-0.1, 0.1)),
        "strength": Term(terms.randomize_motor_strength, scale=(0.5, 1.5)),
    }
    env = env_on(mjcf(SLIDER), robot=SERVO, actions=AIM, events=Events(reset=reset))
    before = env.state_dict()
    env.reset(env_ids=rows(env, 0))
    after = env.state_dict()
    for name in reset:
        key = f"events.reset.{name}.{name}"
        assert not torch.equal(before[key][0], after[key][0])
        assert torch.equal(before[key][1], after[key][1])


def test_masses_scale_together(mjcf):
    events = drawn(terms.randomize_mass, together=(1.0, 2.0))
    masses = env_on(mjcf(sliders("a", "b")), 50, events=events).scene.backend.parameter("body_mass")
    assert torch.equal(masses[:, 1], masses[:, 2])
    assert 1 <= masses[:, 1].min() < 1.2
    assert 1.8 < masses[:, 1].max() <= 2


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("reset.latency.latency", (0.012, 0.018), "no whole number of physics steps of 0.01 s"),
        ("reset.latency.latency", (0, 1e9), "latency: must be from 0 to 1000 physics steps"),
        ("startup.strength.scale", (0, 1), "strength.scale: must be above 0"),
        ("reset.encoders.bias", (1, 0), "encoders.bias: a range is finite"),
    ],
)
def test_bad_ranges_are_named(path, value, message):
    with pytest.raises(InputError, match=message):
        gaitway.make("velocity-robust", overrides={f"events.{path}": value})


def test_feet_are_asked_to_stay_down_on_a_zero_command():
    quiet = {"events": {"startup": {}}, "commands.velocity.standing": 0.5}
    env = gaitway.make("velocity-robust", 40, overrides=quiet)
    for _ in range(4):  # to the top of the first swing
        env.step(torch.zeros(40, 12))
    resting = (env.command("velocity").value == 0).all(1)
    trot = terms.trot(env, rest_with="velocity")(env)
    assert 10 < resting.sum() < 30
    assert flat(trot[resting]) == near([1] * int(resting.sum()), 0.1)
    assert flat(trot[~resting]) == near([0.5] * int((~resting).sum()), 0.1)
    env.robot.write_joints(env.all_rows, vel=2.0)
    assert flat(terms.motion_at_rest(env)) == near(flat(2 * resting))
