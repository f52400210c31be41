"""What `velocity` infers from a robot's file."""

import math
import re
from pathlib import Path

import mujoco
import numpy as np
import pytest
from samples import SLIDER, idle, near

import gaitway
from gaitway import InputError

OWN = Path(gaitway.__file__).with_name("tasks") / "quadruped.xml"


def env_of(file, **robot):
    return gaitway.make("velocity", overrides={"robot": {"file": file} | robot})


def edited(tmp_path, *changes):
    text = OWN.read_text()
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text, flags=re.DOTALL)
        assert count
    (tmp_path / "edited.xml").write_text(text)
    return tmp_path / "edited.xml"


def test_go1(go1):
    robot = env_of(go1).robot
    assert (robot.inferred["base"], robot.feet) == ("trunk", ("FL", "FR", "RL", "RR"))
    assert list(robot.default_pos.values()) == [0, 0.9, -1.8] * 4
    assert robot.height == near(2 * 0.213 * math.cos(0.9) + 0.023)
    assert [drive.effort_limit for drive in robot.drives.values()] == [23.7, 23.7, 35.55] * 4
    assert robot.mirror["FR_hip_joint"] == ("FL_hip_joint", -1)
    assert robot.mirror["RL_calf_joint"] == ("RR_calf_joint", 1)


@pytest.mark.parametrize(
    "file",
    [
        "unitree_go1/scene.xml",
        "boston_dynamics_spot/spot.xml",
        "boston_dynamics_spot/spot_arm.xml",
        "google_barkour_vb/barkour_vb.xml",
        "google_barkour_vb/scene_mjx.xml",
    ],
)
def test_real_robots_stand_and_keep_their_dynamics(menagerie, file):
    env = env_of(menagerie / file)
    assert env.robot.mirror
    assert not any(env.step(idle(env))[2].item() for _ in range(100))
    simple, written = env.scene.model, mujoco.MjModel.from_xml_path(str(menagerie / file))
    assert simple.ngeom == 5
    for field in "body_mass", "body_inertia", "body_ipos", "body_iquat", "dof_armature":
        assert np.allclose(getattr(simple, field), getattr(written, field))


def test_gains_follow_the_mass(tmp_path):
    heavy = edited(
        tmp_path,
        (r'(mass|armature)="([\d.]+)"', lambda found: f'{found[1]}="{float(found[2]) * 7}"'),
    )
    light, heavy = (env_of(file).robot.drives["hind_left_knee"] for file in (OWN, heavy))
    assert heavy.stiffness / light.stiffness == near(7, 0.05)
    assert heavy.damping / light.damping == near(7, 0.05)


def test_a_bare_file_gets_a_stance_drives_and_a_free_base(tmp_path):
    bare = edited(
        tmp_path, ("<actuator>.*</keyframe>", ""), ("<freejoint[^>]*>", ""), (' name="[^"]*"', "")
    )
    env = env_of(bare)
    bend = math.acos(0.7)  # two equal links, at 70% of their full reach
    assert list(env.robot.default_pos.values()) == near([0, bend, -2 * bend] * 4, 1e-3)
    assert env.robot.height == near(0.7 * 0.44 + 0.024, 1e-3)
    assert all(10 < drive.effort_limit < 100 for drive in env.robot.drives.values())
    assert not any(env.step(idle(env))[2].item() for _ in range(100))


def test_a_keyframe_that_does_not_stand_is_passed_over(tmp_path):
    lying = f'<keyframe><key name="rest" qpos="0 0 0.1 1 0 0 0 {"0 1.35 -2.7 " * 4}"/>'
    file = edited(tmp_path, ("<keyframe>", lying), ('name="home"', 'name="up"'))
    assert env_of(file).robot.default_pos["hind_left_knee"] == -1.7
    assert env_of(file, keyframe="rest").robot.default_pos["hind_left_knee"] == -2.7


def test_symmetry_comes_from_geometry(tmp_path):
    flipped = edited(
        tmp_path,
        ('(name="front_right_roll" class="roll")', r'\1 axis="-1 0 0"'),
        ("left", "TEMP"),
        ("right", "left"),
        ("TEMP", "right"),
    )
    robot = env_of(flipped).robot
    assert robot.feet[0] == "front_right_foot"  # which is on the left, whatever it is called
    assert robot.mirror["front_left_roll"] == ("front_right_roll", 1)
    assert robot.mirror["hind_left_roll"] == ("hind_right_roll", -1)
    lopsided = edited(tmp_path, ('pos="0.2 0.06 0"', 'pos="0.2 0.16 0"'))
    assert env_of(lopsided).symmetry() is None


def test_every_inference_can_be_overridden():
    env = env_of(
        OWN,
        base="trunk",
        feet=".*_shank_geom0_",
        default_pos={".*_pitch": 0.6, ".*_knee": -1.2},
        stiffness={".*_knee": 100},
        damping=2,
        effort_limit={".*_knee": 20},
        mirror={"front_left_roll": "front_right_roll"},
    )
    robot, knee = env.robot, env.robot.drives["hind_left_knee"]
    assert robot.feet[0] == "front_left_shank_geom0_"
    assert robot.height == near((0.22 + 0.2) * math.cos(0.6) + 0.011)
    assert (knee.stiffness, knee.damping, knee.effort_limit) == (100, 2, 20)
    assert robot.drives["hind_left_roll"].effort_limit == 25
    assert env.inferred["actions.legs.scale"]["hind_left_knee"] == 0.1
    assert robot.mirror["front_right_roll"] == ("front_left_roll", 1)
    assert env_of(OWN, mirror=False).symmetry() is None


@pytest.mark.parametrize(
    ("robot", "message"),
    [
        ({"base": "trnuk"}, 'robot.base: .*Did you mean "trunk"'),
        ({"feet": "front.*foot"}, "robot.feet: needs one geom on each of 4 legs"),
        ({"keyframe": "hom"}, 'robot.keyframe: .*Did you mean "home"'),
        ({"mirror": {"front_left_roll": "hind_left_roll"}}, "robot.mirror: .*not have it back"),
    ],
)
def test_a_wrong_override_is_named(robot, message):
    with pytest.raises(InputError, match=message):
        env_of(OWN, **robot)


def test_what_is_no_quadruped_is_refused(mjcf, menagerie):
    with pytest.raises(InputError, match="cart is tied to the world by slide"):
        env_of(mjcf(SLIDER))
    with pytest.raises(InputError, match=r"robot\.feet: found 2 limbs"):
        env_of(menagerie / "franka_emika_panda" / "panda.xml")


def test_what_a_contact_sensor_watches_still_collides():
    overrides = {
        "robot.stiffness": 1,
        "sensors.belly": {"func": "ContactSensor", "bodies": ["trunk", ".*thigh"]},
        "terminations": {"low": None, "hit": {"func": "illegal_contact", "sensor": "belly"}},
    }
    env = gaitway.make("velocity", overrides=overrides)
    assert env.scene.model.ngeom == 5 + 5
    assert any(env.step(idle(env))[2].item() for _ in range(50))
    assert env.statistics.pop().endings["hit"] == 1


PLANE = '<geom type="plane" size="0 0 1"'
SPRING = '<body><joint type="slide" axis="0 0 1" stiffness="2e4" damping="50"/>'


@pytest.mark.parametrize(
    "change",
    [
        ("<worldbody>", f'<worldbody>{PLANE} euler="0.15 0 0" pos="0 0 -1"/>'),
        ("<worldbody>", f'<worldbody>{PLANE} zaxis="1 0 0" pos="-3 0 0" condim="1"/>{PLANE}/>'),
        ("<worldbody>", f'<worldbody>{PLANE} contype="0" conaffinity="0"/>'),
        (
            "<worldbody>",
            f'<worldbody><camera mode="targetbody" target="a"/><body name="a">{PLANE}/></body>',
        ),
        ("<option ", '<option actuatorgroupdisable="0" '),
        ('(<geom name="[a-z_]*foot" class="foot"/>)(?=.*(?:<keyframe>))', rf"{SPRING}\1</body>"),
    ],
    ids=["tilted", "wall", "visual", "in a body", "disabled", "sprung feet"],
)
def test_scenery_and_oddities_leave_a_level_robot_on_a_level_floor(tmp_path, change):
    file = edited(tmp_path, change, ("<keyframe>.*</keyframe>", ""))
    for simplify in True, False:
        env = env_of(file.rename(file.with_name("Robot.XML")), simplify=simplify)
        file = env.robot.file
        floor = env.scene.model.geom(env.robot.floor)
        assert [*floor.pos, *floor.quat, *floor.condim] == [0, 0, 0, 1, 0, 0, 0, 3]
        assert env.robot.mirror
        assert env.robot.height == near(0.7 * 0.44 + 0.024, 1e-3)
        assert not any(env.step(idle(env))[2].item() for _ in range(50))


def test_an_actuator_that_is_not_on_a_joint_must_be_replaced_by_name(tmp_path):
    tendon = '<tendon><fixed name="cable"><joint joint="hind_left_knee" coef="1"/></fixed></tendon>'
    file = edited(tmp_path, ("<actuator>", f'{tendon}<actuator><position tendon="cable" kp="99"/>'))
    with pytest.raises(InputError, match="an actuator on cable, which is no joint"):
        env_of(file)
    assert env_of(file, actuated=".*", effort_limit=30).scene.model.nu == 12
