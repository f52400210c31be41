"""Generated terrain, against MuJoCo's own rays and contacts."""

import json
import math
import subprocess
import sys
import zlib
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
from samples import flat, idle, near

import gaitway
from gaitway import InputError, terms
from gaitway.rl import PPO
from gaitway.sim.rotations import turn_about_z
from gaitway.tasks.velocity import OWN_ROBOT


def rough(num_envs=2, **terrain):
    overrides = {f"objects.terrain.{name}": value for name, value in terrain.items()}
    return gaitway.make("velocity-rough", num_envs, overrides=overrides)


def put_base(env, x, y, z, yaw=0.0):
    quat = turn_about_z(torch.tensor([1.0, 0, 0, 0]), torch.full((env.num_envs,), yaw))
    env.robot.write_base(env.all_rows, pos=torch.tensor([x, y, z]), quat=quat)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_map_of_heights_is_the_ground_that_collides(seed):
    env = rough(1, seed=seed, tread=0.25 + 0.05 * seed)
    put_base(env, -9, -9, 1)
    cells = torch.rand(4000, 2, generator=torch.Generator().manual_seed(seed))
    places = ((cells * torch.tensor([26, 18]) - 1) / 0.025).floor() * 0.025 + 0.0125
    origins = torch.cat([places + torch.tensor([1e-5, 0]), torch.full((4000, 1), 5)], 1)
    distance, _, _ = env.scene.backend.ray(origins, torch.tensor([0.0, 0, -1]))
    heights = env.object("terrain").height(*places.T)
    assert flat(heights) == near(flat(5 - distance), 1e-4)
    assert heights.max() == near(5 * 0.12)


def test_levels_get_harder_evenly():
    terrain = rough(kinds=["stairs", "slope"], levels=4, step_height=0.08, slope=0.4).object(
        "terrain"
    )
    x = torch.tensor([2.0, 6, 10, 14])
    assert flat(terrain.height(x, 0 * x + 2)) == near([0.1, 0.2, 0.3, 0.4])
    assert flat(terrain.height(x, 0 * x + 6)) == near([0.15, 0.3, 0.45, 0.6])
    edge = torch.tensor([12.19, 12.21, 12.29, 12.31])  # the lowest step begins at 14 - 1.7
    assert flat(terrain.height(edge, 0 * x + 2)) == near([0, 0, 0, 0.08])
    assert flat(terrain.height(edge, 0 * x + 2, "near")) == near([0, 0.08, 0.08, 0.08])
    far = torch.tensor([-1e9, 1e9, math.inf, math.nan])
    assert flat(terrain.height(far, far, "around")) == [0] * 4


def test_the_scan_turns_with_the_heading():
    env = rough(kinds=["stairs"], levels=1, step_height=0.1)
    scan = terms.height_scan(env, points=(3, 2), spacing=0.3)
    put_base(env, 0.41, 2.0, 0.5)  # over the first step, facing up the stairs
    assert flat(scan(env)[0]) == near([0.5, 0.5, 0.4, 0.4, 0.3, 0.3])
    put_base(env, 0.41, 2.0, 0.5, yaw=math.pi / 2)  # which are now on its right
    assert flat(scan(env)[0]) == near([0.4, 0.5] * 3)
    assert scan.meaning.mirror.source == (1, 0, 3, 2, 5, 4)


def test_heights_are_measured_from_the_ground():
    env = rough(kinds=["stairs"], levels=1, step_height=0.1)
    put_base(env, 2.0, 2.0, 0.5 + env.robot.default_height)
    for _ in range(20):
        assert not env.step(idle(env))[2].any()
    assert flat(env.robot.foot_clearance()) == near([0] * 8, 0.01)
    assert flat(terms.base_height(env)) == near(flat(env.robot.base_pos[:, 2] - 0.5))
    put_base(env, 2.0, 2.0, 0.55)
    assert terms.base_too_low(env).all()


def test_a_start_is_on_its_level_with_no_foot_in_the_ground():
    env = gaitway.make("velocity-rough", 300, overrides={"events.reset.joints.pos": (0, 0)})
    terrain = env.object("terrain")
    assert set(flat(terrain.level)) == {0, 1, 2}
    terrain.level[:] = torch.arange(300) % 6
    env.reset()
    assert torch.equal((env.robot.base_pos[:, 0] // 4).long(), terrain.level)
    env.step(idle(env))
    assert env.robot.foot_clearance().min() > -0.005


def test_the_curriculum_follows_each_episode_and_is_saved():
    env = rough(5)
    level, curriculum = env.object("terrain").level, terms.terrain_levels(env)
    level[:] = torch.tensor([1, 3, 3, 3, 0])
    put_base(env, -5, -5, 1)
    env.command("velocity").value[:] = torch.tensor([1.0, 0, 0])
    speeds = torch.tensor([0.9, 0.6, 0.2, 0.9, 0.0])[:, None] * torch.tensor([1, 0, 0])
    env.robot.write_base(env.all_rows, lin_vel_w=speeds)
    env.episode_length_buf = torch.tensor([500, 500, 500, 70, 500])
    assert curriculum(env, ~env.all_rows) == 2
    curriculum(env, env.all_rows)
    assert flat(level) == [2, 3, 2, 2, 0]

    env, other = rough(3), rough(3)
    env.object("terrain").level[:] = torch.tensor([0, 3, 5])
    other.load_state_dict(env.state_dict())
    other.reset()
    assert flat(other.robot.base_pos[:, 0] // 4) == [0, 3, 5]


@pytest.mark.parametrize(
    ("terrain", "message"),
    [
        ({"levels": 10**9}, "levels: must make from 1 to 400 tiles"),
        ({"steps": 7}, "steps: 7 with a tread of 0.3 m do not fit"),
        ({"step_height": 0}, "step_height: must be above 0"),
        ({"kinds": ["lava"]}, "kinds"),
    ],
)
def test_a_bad_terrain_is_named(terrain, message):
    with pytest.raises(InputError, match=f"objects.terrain.*{message}"):
        rough(**terrain)


def test_feet_that_touch_the_floor_through_pairs_touch_the_terrain_with_the_friction_drawn(
    tmp_path,
):
    spec = mujoco.MjSpec.from_file(str(OWN_ROBOT))
    spec.worldbody.add_geom(name="ground", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0
        if geom.name.endswith("_foot"):
            spec.add_pair(geomname1=geom.name, geomname2="ground", condim=3)
    (tmp_path / "paired.xml").write_text(spec.to_xml())
    overrides = {"robot.file": tmp_path / "paired.xml", "robot.simplify": False}
    overrides |= {"objects.terrain": {"kinds": ["stairs"], "levels": 1, "step_height": 0.1}}
    overrides |= {"events.startup.ice": {"func": "randomize_friction", "friction": (0.1, 0.1)}}
    env = gaitway.make("velocity-rough", 1, overrides=overrides)
    put_base(env, 2.0, 2.0, 0.5 + env.robot.default_height)
    for _ in range(25):
        env.step(idle(env))
    assert flat(env.robot.foot_clearance()) == near([0] * 4, 0.01)
    env.robot.write_base(env.all_rows, lin_vel_w=torch.tensor([1.0, 0, 0]))
    for _ in range(10):
        env.step(idle(env))
    frictions = env.scene.backend.parameter("pair_friction")[0, :, :2]
    assert flat(frictions) == near([0.1] * 2 * 4 * 6)
    assert env.robot.base_lin_vel_w[0, 0] > 0.5  # it slides on


@pytest.mark.parametrize(
    ("task", "setting"), [("velocity-rough", "step_height=0"), ("velocity-robust", "latency=20")]
)
def test_a_bad_verdict_is_refused_before_training(cli, task, setting):
    code, _, errors = cli("train", task, f"solved.{setting}", "--num-envs=4")
    assert (code, f"solved.{setting.partition('=')[0]}: must be" in errors) == (2, True)


def fingerprint(seed):
    """Of the terrain, the masses, and the weights after two updates."""
    heavier = {"events.startup.mass": {"func": "randomize_mass", "scale": [0.8, 1.2]}}
    env = gaitway.make("velocity-rough", 4, seed=seed, overrides=heavier)
    ppo = PPO(env, gaitway.Agent(horizon=4, hidden=(8,)), seed=seed)
    ppo.train(2)
    model, masses = env.scene.model, env.state_dict()["physics.model.body_mass"]
    ground = np.r_[model.geom_pos.ravel(), model.geom_size.ravel(), model.hfield_data]
    weights = torch.cat([x.detach().ravel() for x in ppo.actor.parameters()])
    return [zlib.crc32(x.tobytes()) for x in (ground, masses.numpy(), weights.numpy())]


def test_a_seed_gives_another_process_the_same_terrain_masses_and_weights():
    script = "from test_terrain import fingerprint; print(fingerprint(0))"
    out = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    ours, other = fingerprint(0), fingerprint(1)
    assert json.loads(out) == ours
    assert [a != b for a, b in zip(ours, other, strict=True)][1:] == [True, True]
