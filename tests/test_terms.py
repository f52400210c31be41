"""Each built-in term against a value worked out by hand."""

import math

import pytest
import torch
from samples import BOX, env_on, flat, idle, near

from gaitway import ContactSensor, Term, make, terms

HALF = math.sqrt(0.5)


@pytest.fixture(scope="module")
def posed():
    """Rolled by 90 degrees, so that the base's y is the world's z and its z the world's -y."""
    env = make("velocity", 1)
    robot = env.robot
    robot.write_base(
        env.all_rows,
        pos=torch.tensor([0, 0, robot.height / 2]),
        quat=torch.tensor([HALF, HALF, 0, 0]),
        lin_vel_w=torch.tensor([1.0, 2.0, 0.5]),
        ang_vel_w=torch.tensor([0.1, 0.2, 0.3]),
    )
    robot.write_joints(env.all_rows, pos=robot.default_joint_pos() + 0.1, vel=2.0)
    env.command("velocity").value[:] = torch.tensor([0.7, 0.1, 0.3])
    env.action[:], env.previous_action[:] = 2.0, 0.5
    return env


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (Term(terms.base_lin_vel), [1, 0.5, -2]),
        (Term(terms.base_ang_vel), [0.1, 0.3, -0.2]),
        (Term(terms.projected_gravity), [0, -1, 0]),
        (Term(terms.base_height), [(0.44 * math.cos(0.85) + 0.024) / 2]),
        (Term(terms.joint_pos, joints="hind_left.*"), [0.1, 0.95, -1.6]),
        (Term(terms.joint_pos_rel, joints="hind_left.*"), [0.1] * 3),
        (Term(terms.joint_vel, joints=".*_knee"), [2] * 4),
        (Term(terms.generated_commands, command="velocity"), [0.7, 0.1, 0.3]),
        (Term(terms.lin_vel_xy_error), [0.5]),
        (Term(terms.ang_vel_z_error), [0.5]),
        (Term(terms.track_lin_vel_xy_exp, std=0.25), [math.exp(-4)]),
        (Term(terms.track_ang_vel_z_exp, std=0.5), [math.exp(-1)]),
        (Term(terms.lin_vel_z_l2), [4]),
        (Term(terms.ang_vel_xy_l2), [0.1]),
        (Term(terms.flat_orientation_l2), [1]),
        (Term(terms.base_height_l2), [0.25]),
        (Term(terms.joint_deviation_l2), [0.12]),
        (Term(terms.joint_vel_l2, joints=".*_knee"), [16]),
        (Term(terms.action_l2), [48]),
        (Term(terms.action_rate_l2), [27]),
        (Term(terms.bad_orientation, limit=1.5), [True]),
        (Term(terms.bad_orientation, limit=1.6), [False]),
        (Term(terms.base_too_low, share=0.51), [True]),
        (Term(terms.base_too_low, share=0.49), [False]),
        (Term(terms.joint_beyond, joints=".*", limit=1.5), [True]),
        (Term(terms.joint_beyond, joints=".*_pitch", limit=1.5), [False]),
    ],
    ids=repr,
)
def test_value(posed, term, expected):
    assert flat(term.build(posed)(posed).float()) == near(list(map(float, expected)))


def test_contact_and_effort_terms(mjcf):
    env = env_on(mjcf(BOX), 1, sensors={"feet": Term(ContactSensor, geoms="box")})
    env.robot.write_base(env.all_rows, pos=torch.tensor([0, 0, 0.1 + 9.81 * 0.3**2 / 2]))
    seen = terms.contacts(env, sensor="feet")
    for _ in range(16):  # the fall takes 0.3 s, which is 15 steps
        assert not seen(env).any()
        env.step(idle(env) + 3)
    assert seen(env).item() == terms.undesired_contacts(env, sensor="feet").item() == 1
    assert terms.feet_air_time(env, threshold=0.2).item() == near(0.1, 0.006)
    assert terms.joint_torques_l2(env).item() == near(9)


def test_the_gait_clock_splits_a_stride_into_equal_halves():
    env = make(
        "velocity", 1, overrides={"commands.gait.frequency": 2.4, "terminations": {"low": None}}
    )
    clock, values = env.command("gait"), []
    for _ in range(40):
        values += flat(clock.value)
        env.step(idle(env))
    angles = [2 * math.pi * (step + 0.5) / 20 for step in range(40)]  # 2.4 Hz rounds to 20 steps
    assert values == near([f(angle) for angle in angles for f in (math.sin, math.cos)])


def test_trot_wants_one_diagonal_pair_up():
    overrides = {"events.reset.joints": None, "physics_dt": 0.001, "control_dt": 0.001}
    env = make("velocity", 2, overrides=overrides)
    lift = 0.06 / env.robot.hip_height
    # In env 1, fold the front left and hind right legs until their feet are 6 cm up.
    bend = math.acos(math.cos(0.85) - 0.06 / 0.44)
    joints = "(front_left|hind_right)_(pitch|knee)"
    folded = torch.tensor([bend, -2 * bend] * 2)
    env.robot.write_joints(torch.tensor([False, True]), joints, pos=folded)
    env.step(idle(env))
    assert flat(env.robot.foot_clearance()) == near([0] * 4 + [0.06, 0, 0, 0.06])
    env.command("gait").value[:, 0] = 1
    assert flat(terms.trot(env, lift=lift)(env)) == near([(1 + math.exp(-4)) / 2, 1])


def test_commands_follow_their_ranges_and_their_curriculum():
    command = {"vx": [1, 2], "vy": [-3, -3], "standing": 0.25, "seconds": [0.04, 0.04]}
    curriculum = {"func": "scale_commands", "stages": [[0, 0.5], [1, 1.0]]}
    env = make(
        "velocity", 2000, overrides={"commands.velocity": command, "curricula.c": curriculum}
    )
    value = env.command("velocity").value
    first = value.clone()
    assert (first == 0).all(1).float().mean().item() == near(0.25, 0.03)
    assert set(flat(first[:, 1])) == {0, -1.5}
    env.step(idle(env))
    assert torch.equal(value, first)
    env.step(idle(env))
    moving = value[value[:, 0] > 0, 0]
    assert (moving.min().item(), moving.max().item()) == (near(1, 0.01), near(2, 0.01))


def test_start_states_and_pushes():
    joints = {"pos": [2, 2], "vel": [3, 3]}
    base = {"func": "reset_root_state_uniform", "x": [1, 1], "yaw": [math.pi / 2] * 2, "vy": [2, 2]}
    env = make("velocity", overrides={"events.reset": {"joints": joints, "base": base}})
    robot = env.robot
    assert flat(robot.joint_pos("front_left.*")) == near([0.8, 2.85, -0.5])  # two are at a limit
    assert flat(robot.joint_vel()) == [3] * 12
    assert flat(robot.base_pos) + flat(robot.base_quat) == near(
        [1, 0, robot.height, HALF, 0, 0, HALF]
    )
    terms.push_by_setting_velocity(env, vx=(0.5, 0.5), vy=(1, 1))(env, env.all_rows)
    assert flat(robot.base_lin_vel_w) == near([0.5, 3, 0])
