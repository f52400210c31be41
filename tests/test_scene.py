"""State, sensors and per-env parameters, on real physics."""

import math
import threading
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import BOX, SLIDER, env_on, flat, idle, near, rows

import gaitway
from gaitway import ContactSensor, InputError, Term, terms
from gaitway.sim.rotations import quat_to_matrix, rotate, turn_about_z, unrotate

POSITIONS = {
    "joint": terms.joint_pos,
    "body": lambda env: env.scene.body_pos("cart")[:, 0, 0],
    "site": lambda env: env.scene.site_pos("mark")[:, 0, 0],
    "sensor": Term(terms.sensor_data, sensors="encoder"),
}


@pytest.mark.parametrize("how", ["by hand", "by time-out"])
def test_every_reading_is_fresh_after_a_reset(mjcf, how):
    env = env_on(mjcf(SLIDER), 2, {"default_pos": 0.1}, observations={"policy": POSITIONS})
    env.robot.write_joints(env.all_rows, pos=0.7)
    assert flat(env.step(idle(env))[0]["policy"]) == near([0.7] * 8)
    if how == "by hand":
        obs = env.reset(env_ids=[0])[0]
    else:
        env.episode_length_buf[0] = env.max_episode_length - 1
        obs = env.step(idle(env))[0]
    assert flat(obs["policy"]) == near([0.1] * 4 + [0.7] * 4)


def test_bodies_do_not_lag_joints(mjcf):
    timing = {"physics_dt": 0.002, "control_dt": 0.002}
    env = env_on(mjcf(SLIDER), 1, observations={"policy": POSITIONS}, **timing)
    env.robot.write_joints(env.all_rows, vel=1.0)
    assert flat(env.step(idle(env))[0]["policy"]) == near([0.002] * 4, 1e-8)


def test_an_accelerometer_shows_no_spike_after_a_reset(mjcf):
    policy = {"imu": Term(terms.sensor_data, sensors="imu")}
    env = env_on(mjcf(SLIDER), observations={"policy": policy})
    env.step(idle(env) + 7)
    assert flat(env.reset(env_ids=[0])[0]["policy"][:, 0]) == near([0, 7])


@pytest.mark.parametrize(
    "watched", [{"geoms": "box"}, {"bodies": "box"}, {"geoms": "box", "against": "floor"}]
)
def test_contact_does_not_survive_a_reset(mjcf, watched):
    env = env_on(mjcf(BOX), sensors={"box": Term(ContactSensor, **watched)})
    sensor = env.sensor("box")
    for _ in range(50):
        env.step(idle(env))
    assert flat(sensor.force) == near([0, 0, 9.81] * 2, 1e-3)
    env.reset(env_ids=[0])
    env.robot.write_base(rows(env, 0), pos=torch.tensor([0, 0, 1.1]))
    for reading in sensor.force_history, sensor.contact_time, sensor.air_time, sensor.touched:
        assert not reading[0].any()
    assert sensor.force[1, 0, 2].item() == near(9.81, 1e-3)
    assert sensor.contact_time[1].item() == near(1.0, 0.011)
    env.step(idle(env))
    assert flat(sensor.air_time) == near([0.02, 0])


def test_no_touchdown_is_lost_to_rounding(mjcf):
    env = env_on(mjcf(BOX), 1, sensors={"box": Term(ContactSensor, geoms="box")})
    sensor, swings = env.sensor("box"), []
    for step in range(10_000):
        sensor.count(torch.full((1, 4, 1), step % 20 >= 10))
        if sensor.touchdown:
            swings.append(sensor.last_air_time.item())
    assert swings == near([0.2] * 500, 1e-7)


def test_a_hit_of_one_substep_ends_the_episode(mjcf):
    """A hard floor throws the box, which starts a hair inside it, clear in one substep."""
    env = env_on(
        mjcf('<option gravity="0 0 0"/><default><geom solref="-80000 0"/></default>' + BOX),
        sensors={"box": Term(ContactSensor, geoms="box")},
        terminations={"hit": Term(terms.illegal_contact, sensor="box")},
        metrics={"substeps": lambda env: (env.sensor("box").force_history[..., 0, 2] > 1).sum(1)},
    )
    pos = torch.tensor([[0, 0, 0.0998], [0, 0, 0.2]])
    env.robot.write_base(env.all_rows, pos=pos)
    assert flat(env.step(idle(env))[2]) == [True, False]
    assert env.statistics.pop().metrics == {"substeps": 1}


def test_frames(mjcf):
    env = env_on(mjcf(BOX), 1)
    robot, x = env.robot, torch.tensor([[1.0, 0, 0]])
    quat = torch.tensor([0.7071068, 0, 0, 0.7071068])
    robot.write_base(env.all_rows, quat=quat, lin_vel_w=x, ang_vel_w=x)
    assert flat(rotate(robot.base_rotation, x)) == near([0, 1, 0])
    assert flat(env.scene.backend.state("qvel")[0, :6]) == near([1, 0, 0, 0, -1, 0])
    assert flat(robot.base_lin_vel_b) == flat(robot.base_ang_vel_b) == near([0, -1, 0])
    before = flat(env.scene.backend.state("qvel"))
    robot.write_base(env.all_rows, quat=robot.base_quat, ang_vel_w=robot.base_ang_vel_w)
    assert flat(env.scene.backend.state("qvel")) == near(before)


@given(st.integers(0, 10**6))
def test_rotations_agree_with_mujocos(seed):
    rng = np.random.default_rng(seed)
    quat, vector, angle = rng.normal(size=4), rng.normal(size=3), rng.normal()
    quat /= np.linalg.norm(quat)
    turned, product = np.zeros(3), np.zeros(4)
    mujoco.mju_rotVecQuat(turned, vector, quat)
    mujoco.mju_mulQuat(product, np.array([np.cos(angle / 2), 0, 0, np.sin(angle / 2)]), quat)
    q, v, t, a = (torch.tensor(x).float()[None] for x in (quat, vector, turned, angle))
    assert flat(rotate(quat_to_matrix(q), v)) == near(turned)
    assert flat(unrotate(quat_to_matrix(q), t)) == near(vector)
    assert flat(turn_about_z(q, a)) == near(product)


def test_randomisation_does_not_compound(mjcf):
    mass = Term(terms.randomize_mass, scale=(1.5, 1.5))
    com = Term(terms.randomize_com, bodies="cart", y=(0.01, 0.01))
    file = mjcf(SLIDER.replace('mass="1"', 'mass="2"'))
    env = env_on(file, events={"reset": {"mass": mass, "com": com}})
    for _ in range(100):
        env.reset()
    model = env.scene.backend.batch.get_model(1)
    assert model.body("cart").mass == near([3.0])
    assert model.body("cart").inertia == near([0.4 * 3 * 0.1**2] * 3)
    assert model.body("cart").ipos == near([0, 0.01, 0])


def test_a_new_mass_changes_the_acceleration(mjcf):
    env = env_on(mjcf(SLIDER))
    terms.randomize_mass(env, add=(1, 1))(env, rows(env, 0))
    env.step(idle(env) + 10)
    assert flat(env.robot.joint_vel() / 0.02) == near([5, 10])


def test_low_friction_wins_over_the_floors(mjcf):
    slippery = Term(terms.randomize_friction, geoms="box", friction=(0.3, 0.3))
    env = env_on(mjcf(BOX), 1, events={"startup": {"slippery": slippery}})
    env.robot.write_base(env.all_rows, lin_vel_w=torch.tensor([2.0, 0, 0]))
    for _ in range(75):
        env.step(idle(env))
    assert env.robot.base_pos[0, 0].item() == near(2**2 / (2 * 0.3 * 9.81), 0.03)


def test_gains_differ_by_env(mjcf):
    env = env_on(
        mjcf(SLIDER), 2, {"stiffness": 10.0, "damping": 2.0}, actions={"a": terms.QposTerm}
    )
    for _ in range(3):
        terms.randomize_gains(env, stiffness=(2, 2), damping=(3, 3))(env, rows(env, 0))
    env.robot.write_joints(env.all_rows, pos=0.25, vel=1.0)
    env.step(torch.ones(2, 1))
    assert flat(env.robot.joint_effort()[:, 0]) == near([20 * 0.75 - 6, 10 * 0.75 - 2])


def test_the_direct_cartpole_moves_as_mujocos_does():
    direct, simulated = (gaitway.make(name, 8) for name in ("cartpole-direct", "cartpole"))
    direct.state[:] = simulated.get_observations()["policy"]
    for step in range(10):
        action = torch.linspace(-0.5, 0.5, 8)[:, None] * math.cos(step)
        (ours, our_reward, *_), (theirs, reward, *_) = direct.step(action), simulated.step(action)
    assert flat(ours["policy"]) == near(flat(theirs["policy"]), 1e-4)
    assert flat(our_reward) == near(flat(reward))


def test_closing_ends_the_physics_threads():
    def threads():
        tasks = Path("/proc/self/task")
        return len(list(tasks.iterdir())) if tasks.exists() else threading.active_count()

    gaitway.make("velocity", 8).close()
    before = threads()
    kept = [gaitway.make("velocity", 8, overrides={"physics.threads": 4}) for _ in range(3)]
    for env in kept:
        env.close()
    assert threads() <= before


def test_an_old_mujoco_is_named(monkeypatch):
    monkeypatch.setattr(mujoco, "__version__", "3.11.0")
    with pytest.raises(InputError, match=r"needs MuJoCo 4\.2 or later, and 3\.11\.0 is installed"):
        gaitway.make("cartpole")
    assert gaitway.make("cartpole-direct").num_envs == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<worldbody><body></worldbody>", "cannot be read"),
        ('<asset><mesh file="gone.stl"/></asset>', "gone.stl"),
    ],
)
def test_a_broken_file_is_named(mjcf, text, message):
    with pytest.raises(InputError, match=rf"robot\.file: .*robot\.xml.*{message}"):
        env_on(mjcf(text))
