"""What is inferred of a biped, on one whose geometry can be worked out by hand."""

import math

import pytest
import torch
from samples import flat, idle, near

import gaitway
from gaitway import InputError, terms
from gaitway.runs import RunConfig
from gaitway.sim import Biped, Quadruped
from gaitway.sim.anatomy import count_legs


def side(name, y):
    """A leg of two 0.3 m links, with a sole 0.2 by 0.08 m, and an arm."""
    link = '<geom type="capsule" fromto="0 0 0 0 0 -0.25" size="0.03" mass="1.5"/>'
    return f"""
    <body pos="0 {y} -0.1">
      <joint name="{name}_yaw" axis="0 0 1"/><joint name="{name}_roll" axis="1 0 0"/>
      <joint name="{name}_hip" axis="0 1 0"/>{link}
      <body pos="0 0 -0.3"><joint name="{name}_knee" axis="0 1 0"/>{link}
        <body name="{name}_foot" pos="0 0 -0.3">
          <joint name="{name}_ankle" axis="0 1 0"/><joint name="{name}_tilt" axis="1 0 0"/>
          <geom size="0.01" mass="0.1"/>
          <body name="{name}_sole" pos="0 0 -0.04">
            <geom type="box" size="0.1 0.04 0.01" mass="0.4"/>
          </body>
        </body>
      </body>
    </body>
    <body pos="0 {2.5 * y} 0.3"><joint name="{name}_shoulder" axis="1 0 0"/>{link}
      <body pos="0 0 -0.3"><joint name="{name}_elbow" axis="0 1 0"/>{link}</body>
    </body>"""


@pytest.fixture
def file(mjcf):
    return mjcf(
        '<default><joint armature="0.01"/></default><worldbody><body name="trunk" pos="0 0 1">'
        f'<geom size="0.05" mass="10"/>{side("right", -0.1)}{side("left", 0.1)}</body></worldbody>'
    )


def test_legs_are_counted_from_geometry(file, go1, menagerie):
    assert count_legs(file) == 2
    assert count_legs(go1) == count_legs(menagerie / "boston_dynamics_spot" / "spot_arm.xml") == 4


def test_the_stance_has_level_soles_and_knees_forward(file):
    robot = Biped(file=file)
    assert robot.feet == ("left_foot", "right_foot")
    assert robot.height == near(0.1 + 0.65 * 0.96, 1e-3)
    hip, knee, ankle = (robot.default_pos[f"left_{joint}"] for joint in ("hip", "knee", "ankle"))
    assert knee == near(2 * math.acos((0.6 - 0.04 * 0.65) / 0.6), 0.01)
    assert hip + knee + ankle == near(0, 1e-3)
    foot = robot.standing.body("left_foot").xpos
    assert foot[0] == near(robot.standing.subtree_com[0, 0], 1e-3)
    assert robot.mirror["left_shoulder"] == ("right_shoulder", -1)
    assert robot.mirror["right_elbow"] == ("left_elbow", 1)
    assert Biped(file=file, feet=".*_sole").feet == robot.feet


def test_the_simplified_feet_carry_the_weight_on_the_soles_corners(file):
    overrides = {"robot.file": file, "sensors.feet.func": "ContactSensor", "events.reset": {}}
    env = gaitway.make("velocity", 2, overrides=overrides | {"events.reset.joints.pos": (0, 0)})
    assert env.single_action_space.shape == (12,)
    assert env.single_observation_space["policy"].shape == (9 + 2 * 16 + 12 + 2,)
    corners = [env.scene.model.geom(name).pos[:2] for name in env.robot.foot_geoms]
    assert flat(torch.tensor([list(pos) for pos in corners]).abs()) == near([0.1, 0.04] * 8, 1e-4)
    for _ in range(20):
        env.step(idle(env))
    assert flat(env.sensor("feet").force[0, :, 2]) == near([23 * 9.81 / 2] * 2, 5)
    assert flat(terms.feet_apart(env, share=2.0)(env)) == near([0.5, 0.5], 0.01)


def test_the_robot_chooses_the_budget_and_the_user_has_the_last_word(file, go1, tmp_path):
    four = RunConfig.of("velocity").changed({"robot.file": go1})
    two = four.changed({"robot.file": file})
    assert (four.task.robot.func, two.task.robot.func) == (Quadruped, Biped)
    assert two.agent.iterations > four.agent.iterations == 200
    assert two.changed({"robot.file": go1}) == four
    (tmp_path / "short.yaml").write_text("task: velocity\nagent: {iterations: 150}")
    short = RunConfig.of(None, tmp_path / "short.yaml").changed({"robot.file": file})
    assert (short.agent.iterations, short.agent.gamma) == (150, two.agent.gamma)
    (tmp_path / "mine.yaml").write_text("task: velocity-rough\nrobot: {file: robot.xml}")
    assert isinstance(gaitway.make(tmp_path / "mine.yaml").robot, Biped)


def test_a_bipeds_run_opens_again(file, cli):
    code, out, _ = cli(
        "train", "velocity", "--robot", file, "--iterations=1", "--num-envs=8", "--out=r"
    )
    assert (code, "NOT PASSED" in out) == (0, True)
    assert cli("resume", "r", "--iterations=2")[0] == 0


def test_show_says_whether_a_robot_stands_and_what_physics_was_overridden(file, go1, cli):
    assert (
        "stands           yes, once a policy balances it"
        in cli("show", "velocity", "--robot", file)[1]
    )
    shown = " ".join(cli("show", "velocity", "--robot", go1)[1].split())
    assert "stands yes: after 2 s" in shown
    assert "integrator discrete (the file has euler) solver newton cone elliptic impratio" in shown
    weak = cli("show", "velocity", "--robot", go1, "robot.effort_limit=2")[1]
    assert "stands           no" in weak
    assert "100% of its effort limit" in weak


def test_what_is_no_biped_is_refused(file):
    with pytest.raises(InputError, match=r"feet: a biped has 2 feet.*Found: left_foot"):
        Biped(file=file, feet="left_foot")


def test_weak_knees_and_backward_feet_are_pointed_out(file, cli):
    assert (
        "stands           no" in cli("show", "velocity", "--robot", file, "robot.effort_limit=3")[1]
    )
    assert Biped(file=file).notes == []
    file.write_text(file.read_text().replace('pos="0 0 -0.04"', 'pos="-0.05 0 -0.04"'))
    assert "walk backwards" in Biped(file=file).notes[0]
