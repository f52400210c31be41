"""Kinematics, and the actions that are poses."""

import math

import mujoco
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import env_on, flat, near

import gaitway
from gaitway import InputError, Reward, Term, terms
from gaitway.sim.chain import Chain

# Two links of 0.5 m that turn about z, so it reaches 1 m.
PLANAR = """
<option gravity="0 0 0" integrator="implicitfast"/>
<default><geom size="0.02" fromto="0 0 0 0.5 0 0" type="capsule" mass="1" contype="0"/></default>
<worldbody><body>
  <joint name="shoulder" range="-3 3"/><geom/>
  <body pos="0.5 0 0"><joint name="elbow" range="-2.5 2.5"/><geom/>
    <site name="tip" pos="0.5 0 0"/>
  </body>
</body></worldbody>
"""
ODD = """
<worldbody><body pos="0.1 0.2 0.3" euler="0.3 0.2 0.1">{free}<geom size="0.1"/>
  <body pos="0 0.1 0" euler="1 0 0">
    <joint name="a" axis="1 2 3" pos="0.1 0 0.05" ref="0.4"/>
    <joint name="b" type="slide" axis="0 1 1"/>
    <geom size="0.1"/>
    <body pos="0.2 0 0"><geom size="0.1"/><body pos="0 0 0.3">
      <joint name="c" axis="0 0 -1"/><geom size="0.1"/>
      <site name="tip" pos="0.1 0.2 0" euler="0 1 2"/>
    </body></body>
  </body>
</body></worldbody>
"""
TOOL = "end_effector"


def planar(mjcf, num_envs, elbow=1.0, **settings):
    term = Term(terms.EefPoseTerm, end_effector="tip", pose_dim=3, **settings)
    return env_on(
        mjcf(PLANAR),
        num_envs,
        {"stiffness": 400.0, "damping": 40.0, "default_pos": {"elbow": elbow}},
        actions={"arm": term},
        observations={"policy": {"solved": terms.ik_success}},
        rewards={"solved": Reward(50.0, terms.ik_success)},
        episode_seconds=2.0,
    )


def arm(num_envs, func="EefPoseTerm", robot=None, **settings):
    overrides = {"actions": {"arm": {"func": func, "params": settings}}, "episode_seconds": 9}
    overrides |= {"events.reset.arm": None} | ({"robot.file": robot} if robot else {})
    return gaitway.make("reach", num_envs, overrides=overrides)


def engines_pose(env, targets):
    """MuJoCo's position and quaternion of the end effector, with the arm's joints at `targets`."""
    model, poses = env.scene.model, []
    data = mujoco.MjData(model)
    for row in targets.numpy():
        data.qpos[env.robot.columns("qpos", "@arm")] = row
        mujoco.mj_kinematics(model, data)
        poses.append(np.r_[data.site(TOOL).xpos, np.zeros(4)])
        mujoco.mju_mat2Quat(poses[-1][3:], data.site(TOOL).xmat)
    return torch.tensor(np.array(poses), dtype=torch.float32)


def angles(first, second):
    return flat(2 * (first.double() * second.double()).sum(1).abs().clamp(max=1).acos())


@given(st.lists(st.floats(-3, 3), min_size=3, max_size=3))
def test_the_chain_agrees_with_mujoco(pos):
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><compiler angle="radian"/>{ODD.format(free="")}</mujoco>'
    )
    data, jacobian = mujoco.MjData(model), np.zeros((6, 3))
    data.qpos[:] = pos
    mujoco.mj_forward(model, data)
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], 0)
    chain = Chain(model, "tip", lambda x: torch.tensor(np.array(x), dtype=torch.float32))
    end, frames = chain.frames(torch.tensor(pos)[:, None])
    assert flat(end) == near([*data.site_xmat.reshape(3, 3).T.flat, *data.site_xpos[0]])
    assert flat(chain.jacobian(end, frames)) == near(flat(jacobian.T))


def test_a_frame_on_a_floating_base_is_given_in_the_world(mjcf):
    env = env_on(mjcf(ODD.format(free="<freejoint/>")), 1)
    for _ in range(9):
        env.step(torch.tensor([[30.0, 20, -10]]))
    pos, rotation = env.robot.frame_pose("tip")
    assert flat(pos) == near(flat(env.scene.site_pos("tip")))
    assert flat(rotation) == near(flat(env.scene.output("site_xmat", 1)))
    assert flat(env.robot.frame_pose("body1")[0]) == near(flat(env.robot.base_pos))


def test_an_unreachable_target_is_flagged_counted_and_holds(mjcf):
    env = planar(mjcf, 2)
    obs, reward, *_ = env.step(torch.tensor([[0.3, 0.4, 0], [3, 4, 0]]))
    assert flat(env.actions.get_term("arm").ik_success) == [True, False]
    assert flat(obs["policy"]) == flat(reward) == [1, 0]
    # At 0.5 m the links make an equilateral triangle.
    solved, held = env.robot.targets["pos"].tolist()
    assert (solved, held) == (near([math.atan2(4, 3) - math.pi / 3, 2 * math.pi / 3], 2e-3), [0, 1])
    for step in range(99):
        if step == 98:
            assert flat(env.robot.frame_pose("tip")[0]) == near([0.3, 0.4, 0] * 2, 1e-3)
        obs, *_ = env.step(torch.tensor([[0.3, 0.4, 0]] * 2))
    assert env.statistics.pop().metrics == {"arm_ik_success": near(1 - 1 / 200)}


def test_a_failed_row_holds_its_last_target_and_not_its_position(mjcf):
    env = planar(mjcf, 1)
    env.step(torch.tensor([[0.3, 0.4, 0]]))
    before = flat(env.robot.targets["pos"])
    env.step(torch.tensor([[0.3, 0.4, 0.5]]))  # off its plane
    assert flat(env.robot.targets["pos"]) == before
    assert flat(env.reset()[0]["policy"]) == [1]


def test_a_stretched_arm_stays_finite_and_within_its_limits(mjcf):
    env = planar(mjcf, 5, elbow=0.0)
    env.step(torch.tensor([[1.0, 0, 0], [0.5, 0, 0], [2, 0, 0], [0.6, 0.3, 0], [0.1, 0.1, 0]]))
    targets = env.robot.targets["pos"]
    assert (targets.abs() <= torch.tensor([3, 2.5])).all()
    # The last needs the elbow at 2.86 rad. The second is straight inwards, where no joint helps.
    assert flat(env.actions.get_term("arm").ik_success) == [True, False, False, True, False]


def test_scale_offset_and_clip_go_by_axis(mjcf):
    env = planar(
        mjcf,
        1,
        scale={"x": 0.1, "y": 2},
        offset={"x": 0.5},
        clip={"y": (0, 0.3)},
        joints=("elbow", "shoulder"),
    )
    for _ in range(60):
        env.step(torch.tensor([[1.0, 1, 0]]))
    assert flat(env.robot.frame_pose("tip")[0]) == near([0.6, 0.3, 0], 1e-3)
    assert env.robot.actuated == ["elbow", "shoulder"]


@pytest.mark.parametrize("own", [True, False])
def test_nearby_poses_are_solved_within_a_millimetre(panda, own):
    env = arm(500, robot=None if own else panda, pose_dim=7)
    default = env.robot.default_joint_pos("@arm")
    moved = default + 0.6 * (
        torch.rand(500, len(default), generator=torch.Generator().manual_seed(0)) - 0.5
    )
    wanted = engines_pose(env, moved)
    env.step(wanted * torch.tensor([1, 1, 1, -3, -3, -3, -3]))  # a quaternion of any norm
    found, solved = (
        engines_pose(env, env.actions.processed["arm"]),
        env.actions.terms["arm"].ik_success,
    )
    assert solved.float().mean() >= 0.99
    assert (found - wanted)[solved, :3].norm(dim=1).max() < 1e-3
    assert max(angles(found[solved, 3:], wanted[solved, 3:])) < 3e-3


def quat_of(*euler, then=(1.0, 0, 0, 0)):
    """Rx Ry Rz, by MuJoCo, applied after the rotation `then`."""
    quat = np.zeros(4)
    mujoco.mju_euler2Quat(quat, np.array(euler), "xyz")
    mujoco.mju_mulQuat(quat, quat.copy(), np.array(then, float))
    return torch.tensor(quat[None], dtype=torch.float32)


@pytest.mark.parametrize("func", ["EefPoseTerm", "OperationalSpaceTerm"])
@pytest.mark.parametrize("own", [True, False])
def test_the_arm_comes_to_an_absolute_pose_in_euler_angles(panda, func, own):
    env = arm(1, func, None if own else panda, pose_dim=6)
    euler = (3.0, 0.3, 2.8 if own else -1.3)
    for _ in range(40):
        env.step(torch.tensor([[0.4, 0.1, 0.35, *euler]]))
    pose = engines_pose(env, env.robot.joint_pos("@arm"))
    assert flat(pose[:, :3]) == near([0.4, 0.1, 0.35], 2e-3)
    assert angles(pose[:, 3:], quat_of(*euler)) == near([0], 0.02)


@pytest.mark.parametrize(
    ("settings", "action", "turn"),
    [
        (
            {"pose_dim": 6, "scale": {"x|y|z": 0.1, "r.": 0.5}},
            [0.5, -0.2, 0.1, 0.2, 0.4, -0.6],
            (0.1, 0.2, -0.3),
        ),
        (
            {"pose_dim": 7, "scale": 0.1},
            [0.5, -0.2, 0.1, *flat(quat_of(0.1, 0.2, -0.3) / 2)],
            (0.1, 0.2, -0.3),
        ),
        ({"pose_dim": 7, "scale": 0.1}, [0.5, -0.2, 0.1, 0, 0, 0, 0], (0, 0, 0)),
        ({"pose_dim": 3, "scale": 0.1, "keep_orientation": True}, [0.5, -0.2, 0.1], (0, 0, 0)),
    ],
)
def test_a_relative_pose_moves_and_turns_along_the_worlds_axes(settings, action, turn):
    env = arm(1, relative=True, **settings)
    start = engines_pose(env, env.robot.joint_pos("@arm"))
    env.step(torch.tensor([action]))
    found = engines_pose(env, env.actions.processed["arm"])
    assert flat(found - start)[:3] == near([0.05, -0.02, 0.01], 1e-3)
    assert angles(found[:, 3:], quat_of(*turn, then=flat(start)[3:])) == near([0], 3e-3)


def test_a_joint_that_is_left_out_does_not_move():
    env = arm(1, pose_dim=3, relative=True, joints=["elbow", "shoulder_.*"])
    start = env.robot.joint_pos("@arm").clone()
    env.step(torch.tensor([[0.05, 0.05, 0.05]]))
    targets = env.robot.targets["pos"][:, :6]
    assert flat(targets)[3:] == flat(start)[3:]
    assert flat(engines_pose(env, targets) - engines_pose(env, start))[:3] == near([0.05] * 3, 1e-3)


def test_operational_space_control_is_a_spring_whatever_the_mass_and_gravity(mjcf):
    file = mjcf(
        '<worldbody><body><joint name="x" type="slide" axis="1 0 0"/><joint name="z" type="slide"/>'
        '<geom size="0.1" mass="3"/><site name="tip"/></body></worldbody>'
    )
    term = Term(
        terms.OperationalSpaceTerm,
        end_effector="tip",
        pose_dim=3,
        stiffness={"x": 100.0, "z": 25.0},
    )
    env = env_on(file, 1, actions={"arm": term}, physics_dt=0.001, control_dt=0.1)
    env.step(torch.tensor([[0.2, 0, 0.1]]))
    assert flat(env.robot.joint_effort()[0, 0]) == near([3 * 100 * 0.2, 3 * (25 * 0.1 + 9.81)], 0.2)
    # Critically damped, it has gone 1 - (1 + wt) exp(-wt) of the way.
    gone = [far * (1 - (1 + w / 10) * math.exp(-w / 10)) for far, w in ((0.2, 10), (0.1, 5))]
    assert flat(env.robot.joint_pos()) == near(gone, 1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pose_dim": 5}, r'actions\.arm\.pose_dim: expected "3" or "6" or "7"'),
        ({"end_effector": "tpc"}, r'actions\.arm\.end_effector: .*Did you mean "tcp"'),
        ({"end_effector": "base"}, "no actuated joint moves base"),
        ({"joints": "left_finger"}, "left_finger does not move end_effector"),
        ({"clip": {"elbow": [0, 1]}}, r'actions\.arm\.clip: "elbow" matches none of the axes'),
        ({"keep_orientation": True}, "is for a pose_dim of 3"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        arm(1, **settings)
