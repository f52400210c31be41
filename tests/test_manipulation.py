"""Objects, arms, the terms about them, and the three tasks."""

import json
import math

import numpy as np
import pytest
import torch
from samples import env_on, flat, idle, near, rows, sliders

import gaitway
from gaitway import Agent, InputError, Metric, Term, runs, terms
from gaitway.rl import PPO
from gaitway.runs.exporting import check_exportable, readings_of

EEF = {"func": "EefPoseTerm", "pose_dim": 3, "relative": True, "scale": 0.05}
GRIP = {"func": "BinaryGripperTerm", "joints": ".*_finger"}


def measure(env, func, **settings):
    return flat(Term(func, **settings).build(env)(env))


def test_objects_fall_slide_and_are_sensed(mjcf):
    objects = {
        "floor": Term(terms.Floor, height=0.5, friction=0.1),
        "box": Term(terms.Shape, size=(0.1, 0.2, 0.05), pos=(2, 0, 0.55), mass=2.0, friction=0.4),
        "ball": Term(terms.Shape, kind="sphere", size=0.1, pos=(4, 0, 1.0)),
        "post": Term(terms.Shape, kind="cylinder", pos=(6, 0, 0.6), free=False),
    }
    file = mjcf(
        '<compiler inertiafromgeom="false"/>'
        '<default><geom contype="0" conaffinity="0" euler="1 0 0"/></default>'
        '<worldbody><body><joint name="a"/>'
        '<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body></worldbody>'
    )
    env = env_on(file, objects=objects, sensors={"touch": Term(terms.ContactSensor, geoms="box")})
    box = env.object("box")
    box.write(rows(env, 1), lin_vel=torch.tensor([1.0, 0, 0]))
    for _ in range(60):
        env.step(idle(env))
    assert flat(box.pos) == near([2, 0, 0.55, 2 + 1 / (2 * 0.4 * 9.81), 0, 0.55], 0.01)
    assert flat(env.object("ball").pos[0]) + flat(env.object("post").pos[0]) == near(
        [4, 0, 0.6, 6, 0, 0.6], 1e-3
    )
    assert flat(env.sensor("touch").force[0]) == near([0, 0, 2 * 9.81], 0.01)
    assert flat(env.scene.model.body("box").inertia) == near(
        [2 / 3 * x for x in (0.0425, 0.0125, 0.05)]
    )
    box.write(
        env.all_rows,
        quat=torch.tensor([0.5**0.5, 0, 0, 0.5**0.5]),
        ang_vel=torch.tensor([1.0, 0, 0]),
    )
    assert measure(env, terms.object_axes, object="box")[:6] == near([0, 1, 0, -1, 0, 0])
    assert measure(env, terms.object_vel, object="box")[3:6] == near([1, 0, 0])
    env.reset()
    assert flat(box.pos) == near([2, 0, 0.55] * 2)
    with pytest.raises(InputError, match="has no free joint"):
        _ = env.robot.base_pos


def test_a_quadruped_keeps_its_objects():
    ball = {"func": "Shape", "kind": "sphere", "size": 0.1, "pos": [2, 0, 0.2]}
    env = gaitway.make("velocity", overrides={"objects.ball": ball})
    for _ in range(40):
        env.step(idle(env))
    assert flat(env.object("ball").pos) == near([2, 0, 0.1], 2e-3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"objects.cube.size": [1, 2]}, r"objects\.cube\.size: a box needs 3"),
        ({"objects.hand": {"func": "Shape"}}, 'already has a part called "hand"'),
        ({"rewards.far.of": "cub"}, r"rewards\.far\.of: .*Objects and commands: table, cube, goal"),
        ({"robot.end_effector": ".*_finger"}, "end_effector: .*several: left_finger, right_finger"),
        ({"robot.ready": [2, 0]}, r"robot\.ready: the hand cannot point down"),
        ({"robot.file": "gaitway://tasks/quadruped.xml"}, "an arm needs a fixed base"),
    ],
)
def test_what_cannot_work_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        gaitway.make("push-cube", overrides=overrides)


@pytest.mark.parametrize(
    ("file", "hand", "tip"),
    [("panda.xml", "hand", 0.1), ("scene.xml", "hand", 0.1), ("panda_nohand.xml", "attachment", 0)],
)
def test_a_pandas_end_effector_is_found_and_it_rests_pointing_down(panda, file, hand, tip):
    env = gaitway.make(
        "push-cube",
        overrides={
            "robot.file": panda.with_name(file),
            "events.reset.cube": None,
            "objects.cube.pos": [9, 0, 1],
        },
    )
    for _ in range(20):
        env.step(idle(env))
    length, tool = env.robot.length, env.robot.frame_pose("end_effector")[0]
    assert env.robot.find_joints("@arm") == [f"joint{n}" for n in range(1, 8)]
    assert flat(tool) == near([0.5 * length, 0, 0.12 * length], 2e-3)
    assert flat(env.scene.body_pos(hand) - tool) == near([0, 0, tip], 5e-3)
    assert flat(env.robot.joint_pos())[7:] == near([0, 0] if tip else [], 1e-3)


def test_an_arm_without_actuators_gets_gains(tmp_path):
    text = gaitway.make("reach").robot.file.read_text()
    (tmp_path / "bare.xml").write_text(text[: text.index("<actuator>")] + "</mujoco>")
    env = gaitway.make(
        "reach",
        overrides={
            "robot.file": tmp_path / "bare.xml",
            "actions.arm": {"func": "QposTerm", "offset": "default", "scale": 0.2},
        },
    )
    for _ in range(20):
        env.step(idle(env) + 1)
    assert flat(env.robot.joint_pos("@arm") - env.robot.default_joint_pos("@arm")) == near(
        [0.2] * 6, 0.01
    )


def test_points_and_what_is_measured_between_them():
    env = gaitway.make("push-cube")
    tool = [0.45, 0, 0.108]
    env.object("cube").write(env.all_rows, pos=torch.tensor([0.45, 0.03, 0.068]))
    env.command("goal").value[:] = torch.tensor([0.45, 0.23, 0.068])
    assert measure(env, terms.position) == near(tool, 1e-4)
    assert measure(env, terms.displacement, to="cube") == near([0, 0.03, -0.04], 1e-4)
    assert measure(env, terms.distance, to="cube") == near([0.05], 1e-4)
    assert measure(env, terms.closeness, of="cube", std=0.2) == near([1 - math.tanh(1)])
    assert [measure(env, terms.within, of="cube", radius=r) for r in (0.19, 0.21)] == [
        [False],
        [True],
    ]
    assert measure(env, terms.push_distance, object="cube") == near([0.01 + 0.04], 1e-4)
    env.command("goal").value[:, 1] = -0.2  # so that the way leads over the cube
    assert measure(env, terms.push_distance, object="cube") == near([0.07 + 0.01], 1e-4)


def test_goals_and_cubes_are_drawn_where_they_should_be():
    env = gaitway.make("push-cube", 2000)
    cube, goal = env.object("cube").pos, env.command("goal").value
    assert flat(cube.amin(0)) + flat(cube.amax(0)) == near(
        [0.37, -0.08, 0.025, 0.53, 0.08, 0.025], 1e-3
    )
    assert flat(torch.stack((goal - cube).norm(dim=1).aminmax())) == near([0.1, 0.2], 1e-3)
    assert flat((goal - cube).mean(0)) == near([0, 0, 0], 0.01)
    env = gaitway.make(
        "reach",
        2000,
        overrides={"actions.arm": {"func": "EefPoseTerm", "pose_dim": 3, "scale": 1, "bound": 2}},
    )
    env.step(env.command("goal").value)
    assert env.actions.terms["arm"].ik_success.float().mean() > 0.99


def test_success_ends_a_push():
    env = gaitway.make("push-cube", 2)
    env.object("cube").write(
        rows(env, 1), pos=env.command("goal").value + torch.tensor([0.029, 0, 0])
    )
    assert flat(env.step(idle(env))[2]) == [False, True]
    assert env.statistics.pop().metrics == {"success": 1}


def test_a_reached_orientation_counts_once_and_is_replaced():
    env = gaitway.make(
        "reorient-cube",
        500,
        overrides={
            "episode_seconds": 0.15,
            "events.reset.cube": None,
            "actions.fingers.smoothing": 0.99,
        },
    )
    goal = env.command("goal")
    assert goal.error().min() > 0.4
    assert goal.error().mean() == near(math.pi / 2 + 2 / math.pi, 0.1)  # that of uniform rotations
    goal.value[:] = torch.tensor([math.cos(0.15), math.sin(0.15), 0, 0])
    cos, sin = math.cos(0.3), math.sin(0.3)
    assert measure(env, terms.goal_rotation)[:9] == near([1, 0, 0, 0, cos, -sin, 0, sin, cos])
    goal.last_error[:] = 0.4
    assert measure(env, terms.orientation_progress)[0] == near(0.1 / 0.05, 1e-3)
    for _ in range(3):
        env.step(idle(env))
    assert env.statistics.pop().metrics == {"goals": near(1, 0.01)}


def test_a_metric_is_a_mean_a_last_value_or_a_sum(mjcf):
    def age(env):
        return env.episode_length_buf.float()

    metrics = {over: Metric(age, over=over) for over in ("mean", "last", "sum")}
    env = env_on(mjcf(sliders("a")), metrics=metrics, episode_seconds=0.08)
    for _ in range(8):
        env.step(idle(env))
    assert env.statistics.pop().metrics == {"mean": 2.5, "last": 4, "sum": 10}


@pytest.mark.parametrize(
    ("task", "overrides"),
    [
        ("reorient-cube", {}),
        (
            "push-cube",
            {
                "actions.arm.smoothing": 0.3,
                "actions.grip": GRIP,
                "observations.policy.joint_pos.func": "joint_pos_rel",
            },
        ),
        (
            "reach",
            {
                "actions.arm": EEF | {"scale": 0.5},
                "observations.policy.solved": {"func": "ik_success"},
            },
        ),
        ("reach", {"actions.arm": EEF | {"pose_dim": 7, "tolerance": 1e-2}}),
    ],
)
def test_the_controller_gives_the_targets_that_the_env_does(exported, task, overrides):
    env = gaitway.make(task, 6, overrides=overrides | {"episode_seconds": 0.5})
    ppo = PPO(env, Agent(learning_rate=0.01))
    ppo.train(3)
    policy = ppo.policy()
    controller, obs, solved = exported(env, policy), env.reset()[0], set()
    state = controller.initial_state(6)
    for _ in range(25):
        outputs = controller(readings_of(env), state)
        action = policy(obs["policy"]).clamp(*env.action_bounds)
        assert flat(outputs["action"]) == near(flat(action))
        obs, _, terminated, truncated, _ = env.step(action)
        going = ~(terminated | truncated).numpy()
        given = env.robot.targets["pos"][:, env.robot.columns("drive", "@actuated")]
        assert flat(outputs["joint_target"][going]) == near(flat(given[going]), 5e-4)
        state = outputs["next_state"] * going[:, None].astype(np.float32)
        solved |= set(flat(obs["policy"][:, -1]))
    assert "observations.policy.solved" not in overrides or solved == {0, 1}


def test_targets_that_do_not_follow_from_the_inputs_are_left_out(exported, panda):
    def outputs_of(**overrides):
        env = gaitway.make("reach", overrides=overrides)
        controller = exported(env, PPO(env).policy())
        return list(controller(readings_of(env), controller.initial_state(1))), controller.metadata

    blind = {"observations.policy.joint_pos": None}
    assert outputs_of(**blind)[0] == ["action", "next_state"]
    assert outputs_of(**{"actions.arm.func": "OperationalSpaceTerm"})[0] == ["action", "next_state"]
    names, metadata = outputs_of(**{"robot.file": panda})
    assert (names[2:], metadata["joints"][6:], metadata["stiffness"][7:]) == (
        ["joint_target"],
        ["joint7", "tendon/split"],
        [100],
    )
    assert metadata["gravity_compensation"]
    overrides = blind | {"actions.arm": EEF, "observations.policy.solved": {"func": "ik_success"}}
    with pytest.raises(InputError, match=r"observations\.policy\.solved: .* has joint_pos"):
        check_exportable(gaitway.make("reach", overrides=overrides))


def test_reach_is_solved_over_256_episodes(cli):
    assert cli("train", "reach", "--iterations", 60, "--out", "run")[1].endswith("\nPASSED\n")
    result = json.loads(runs.Run("run").eval_file.read_text())
    assert (result["episodes"], result["success"] >= 0.95, result["distance"] < 0.01) == (
        256,
        True,
        True,
    )


DECLARED = """
physics_dt: 1e-2
episode_seconds: 0.2
robot: {func: Robot, file: my robot.xml, stiffness: 100, damping: 20}
actions:
  move: {func: DeltaQposTerm, params: {scale: 0.1}}
observations:
  policy:
    joint_pos: {func: joint_pos}
rewards:
  home: {func: joint_deviation_l2, weight: -1}
agent: {num_envs: 4, iterations: 2}
seed: 3
"""


def test_a_whole_task_is_declared_in_one_file(cli, mjcf, tmp_path):
    mjcf(sliders("a"), "my robot.xml")
    (tmp_path / "slide.yaml").write_text(DECLARED)
    env = gaitway.make(tmp_path / "slide.yaml", overrides={"actions.move.scale": 0.2})
    env.step(torch.ones(1, 1))
    assert (flat(env.robot.targets["pos"]), env.max_episode_length) == (near([0.2]), 10)
    assert cli("train", "slide.yaml", "rewards.home.weight=-2")[0] == 0
    assert cli("train", "--config", "slide.yaml", "--out", "other")[0] == 0
    (tmp_path / "slide.yaml").write_text("robot: {func: Robot}")
    (folder,) = tmp_path.glob("runs/slide-*")
    assert cli("resume", folder, "--iterations", 3)[0] == 0  # without the file
    assert (
        runs.Run(folder).config().task.rewards["home"]["weight"],
        runs.Run(folder).config().seed,
    ) == (-2, 3)
    assert cli("train", "slide.yaml")[::2] == (
        2,
        "error: slide.yaml: robot.file: this setting is needed, and has no default\n",
    )
