import pytest
import torch
from gymnasium import spaces
from samples import SLIDER, env_on, flat, idle, near, sliders

from gaitway import InputError, Reward, Term, terms
from gaitway.managers import ActionTerm

SERVO = {"stiffness": 10.0, "damping": 0.0}


def test_joints_go_in_the_order_asked_for(mjcf):
    order = ("c", "a", "b")
    env = env_on(
        mjcf(sliders("a", "b", "c")),
        1,
        SERVO | {"default_pos": {"a": 0.1, "b": 0.2, "c": 0.3}},
        actions={"all": Term(terms.QposTerm, joints=order, bound=5)},
        observations={
            "policy": {"pos": Term(terms.joint_pos, joints=order)},
            "critic": {"pos": Term(terms.joint_pos, joints="@actuated")},
        },
    )
    assert [flat(group) for group in env.get_observations().values()] == [near([0.3, 0.1, 0.2])] * 2
    env.step(torch.tensor([[1.0, 2.0, 3.0]]))
    # The first substep's force is 10 * (target - position), with targets a = 2, b = 3, c = 1.
    assert flat(env.robot.joint_effort(("a", "b", "c"))[0, 0]) == near([19, 28, 7])


@pytest.mark.parametrize("prefix", ["", "robot/"])
def test_patterns_skip_passive_joints(mjcf, prefix):
    names = [prefix + name for name in ("passive", "j1", "j10")]
    file = mjcf(sliders(*names, actuators="".join(f'<motor joint="{n}"/>' for n in names[1:])))
    for pattern, moved in (".*", [False, True, True]), ("j1", [False, True, False]):
        env = env_on(file, 1, actions={"push": Term(terms.QfTerm, joints=pattern)})
        assert flat(env.step(idle(env) + 1)[0]["policy"] > 0) == moved


def test_one_action_is_split_over_terms_of_every_kind(mjcf):
    actions = {
        "force": Term(terms.QfTerm, joints="c", scale=3.0),
        "place": Term(terms.QposTerm, joints=("d", "a"), scale={"a": 0.5}, bound=2),
        "speed": Term(terms.QvelTerm, joints="b", scale=2.0),
    }
    robot = {"stiffness": 10.0, "damping": 4.0, "default_pos": 0.1}
    env = env_on(mjcf(sliders(*"abcde")), 1, robot, actions=actions)
    bounds = torch.tensor([1.0, 2, 2, 1]).numpy()
    assert env.single_action_space == spaces.Box(-bounds, bounds)
    env.step(torch.tensor([[1.0, 0.3, 2.0, -1.0]]))
    # a: 10 (1 - 0.1); b: 4 (-2 - 0); c: 3; d: 10 (0.3 - 0.1); e has no term, and is held.
    assert flat(env.robot.joint_effort(tuple("abcde"))[0, 0]) == near([9, -8, 3, 2, 0])
    assert flat(env.robot.joint_effort("c")) == near([3] * 4)


def test_scale_offset_clip_and_no_clip_to_joint_limits(mjcf):
    file = mjcf(sliders("a", actuators='<position joint="a" kp="10" ctrlrange="-1 1"/>'))
    clipped = Term(terms.QposTerm, scale=0.5, offset=0.2, clip=(-1, 1), bound=5)
    env = env_on(file, actions={"a": clipped})
    env.step(torch.tensor([[1.0], [4.0]]))
    assert flat(env.robot.targets["pos"]) == near([0.7, 1.0])
    env = env_on(file, 1, actions={"a": Term(terms.QposTerm, bound=5)})
    env.step(torch.tensor([[2.0]]))
    assert env.robot.joint_effort()[0, 0].item() == near(20)


def test_a_huge_action_is_applied_and_observed_at_the_bound(mjcf):
    env = env_on(
        mjcf(SLIDER),
        1,
        actions={"push": Term(terms.QfTerm, bound=5)},
        observations={"policy": {"last": terms.last_action}},
    )
    assert env.step(torch.tensor([[1e6]]))[0]["policy"].item() == 5
    assert env.robot.joint_vel().item() == near(5 * 0.02)


def test_the_last_action_does_not_outlive_its_episode(mjcf):
    env = env_on(
        mjcf(SLIDER),
        1,
        episode_seconds=0.02,
        observations={"policy": {"last": terms.last_action}},
        rewards={"rate": Reward(50.0, terms.action_rate_l2)},
    )
    obs, reward, _, _, extras = env.step(torch.ones(1, 1))
    assert (extras["final_obs"]["policy"].item(), obs["policy"].item()) == (1, 0)
    assert (reward.item(), env.step(idle(env))[1].item()) == (1, 0)


def test_a_delayed_target_does_not_outlive_its_episode(mjcf):
    robot = SERVO | {"default_pos": 0.2, "delay": 3}
    action = Term(terms.QposTerm, offset="default")
    env = env_on(mjcf(sliders("a")), 1, robot, actions={"a": action})
    env.step(torch.tensor([[0.8]]))
    env.reset()
    env.step(idle(env))
    assert flat(env.robot.joint_effort()) == near([0] * 4)  # so the target was 0.2 throughout


@pytest.mark.parametrize(
    ("term", "force"), [(terms.QposTerm, 10), (terms.QvelTerm, 4), (terms.QfTerm, 1)]
)
@pytest.mark.parametrize("delay", [3, 6])
def test_every_kind_of_target_arrives_late(mjcf, term, force, delay):
    robot = {"stiffness": 10.0, "damping": 4.0, "delay": delay}
    env = env_on(mjcf(sliders("a")), 1, robot, actions={"a": term})
    forces = []
    for _ in range(2):
        env.step(torch.ones(1, 1))
        forces += flat(env.robot.joint_effort())
    assert forces[: delay + 1] == near([0] * delay + [force])


@pytest.mark.parametrize(
    ("actuator", "robot", "limit"),
    [
        ('<motor joint="a" gear="2" ctrlrange="-3 3"/>', {}, 6),
        ('<position joint="a" kp="5" gear="2" forcerange="-4 4"/>', {}, 8),
        ('<motor joint="a" ctrlrange="-3 3"/>', {"effort_limit": 9.0}, 9),
    ],
)
def test_effort_limits(mjcf, actuator, robot, limit):
    env = env_on(mjcf(sliders("a", actuators=actuator)), 1, robot)
    env.step(torch.tensor([[-50.0]]))
    assert flat(env.robot.joint_effort()) == near([-limit] * 4)


def test_what_cannot_work_is_refused(mjcf):
    class Half(ActionTerm):
        action_dim = 1

    file = mjcf(sliders("a", "b"))
    with pytest.raises(InputError, match=r"actions\.two: b already has actions\.one"):
        env_on(file, actions={"one": terms.QfTerm, "two": Term(terms.QfTerm, joints="b")})
    with pytest.raises(InputError, match="a has no stiffness, so it would ignore its target"):
        env_on(file, actions={"one": terms.QposTerm})
    with pytest.raises(InputError, match="Half lacks apply, process"):
        env_on(file, actions={"one": Half})
    filtered = '<general joint="a" dyntype="filter" dynprm="0.1"/>'
    with pytest.raises(InputError, match="no motor or PD servo"):
        env_on(mjcf(sliders("a", actuators=filtered)))
