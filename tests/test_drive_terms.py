"""The joint, gripper and tendon terms beyond plain targets, their drives, and their manager."""

import json

import pytest
import torch
from gymnasium import spaces
from samples import env_on, flat, idle, near, rows, sliders
from tensordict import TensorDict

import gaitway
from gaitway import InputError, Reward, Term, terms
from gaitway.managers import ActionTerm
from gaitway.managers.controller import exported_terms
from gaitway.runs import RunConfig

SERVO = {"stiffness": 400.0, "damping": 40.0}
PAIR = sliders("a", "b") + (
    '<tendon><fixed name="sum"><joint joint="a" coef="1"/>'
    '<joint joint="b" coef="1"/></fixed></tendon>'
    '<actuator><position tendon="sum" kp="50" kv="5" gear="2" forcerange="-30 30"/></actuator>'
)


def settled(env, action, steps=60):
    for _ in range(steps):
        env.step(torch.tensor(action))
    return flat(env.robot.joint_pos())


def test_a_delta_starts_from_the_measured_position_of_its_own_joints(mjcf):
    robot = SERVO | {"default_pos": {"a": 0.1, "b": 0.2, "c": 0.3}}
    term = Term(
        terms.DeltaQposTerm,
        joints=("c", "a"),
        scale={"c": 0.1},
        offset={"a": 0.05},
        clip={"a": (0, 0.6)},
    )
    env = env_on(mjcf(sliders(*"abc")), 1, robot, actions={"arm": term})
    assert env.single_action_space == spaces.Box(-1, 1, (2,))
    env.step(torch.tensor([[1.0, 0.25]]))
    assert flat(env.robot.targets["pos"]) == near([0.4, 0.2, 0.4])
    measured = env.robot.joint_pos("c").item()
    env.step(torch.tensor([[-1.0, 1.0]]))
    assert flat(env.actions.processed["arm"]) == near([measured - 0.1, 0.6])
    assert 0.3 < measured < 0.32


def test_a_steady_delta_is_a_steady_speed(mjcf):
    env = env_on(mjcf(sliders("a")), 1, SERVO, actions={"a": Term(terms.DeltaQposTerm, scale=0.02)})
    settled(env, [[1.0]], 50)
    # The lead averages 0.02 less 3/8 of a step's travel, and 400 * lead = 40 * speed.
    assert env.robot.joint_vel().item() == near(0.2 / (1 + 10 * 0.02 * 3 / 8), 0.003)


def test_a_normalised_action_spans_the_joints_limits(mjcf):
    file = mjcf(sliders("a", "b").replace('range="-1 1"', 'range="0.2 1"', 1))
    term = Term(terms.QposNormalizedTerm, joints=("b", "a"), scale={"b": 0.5})
    env = env_on(file, 3, SERVO, actions={"all": term})
    assert settled(env, [[-1.0, -1], [0, 0], [1, 0.5]]) == near([0.2, -0.5, 0.6, 0, 0.8, 0.5], 1e-3)
    with pytest.raises(InputError, match=r"actions\.all\.joints: a has no limits"):
        env_on(
            mjcf(sliders("a").replace('range="-1 1"', "")),
            1,
            SERVO,
            actions={"all": terms.QposNormalizedTerm},
        )


@pytest.mark.parametrize(("term", "speed"), [(terms.QvelTerm, 0.5), (terms.QfTerm, 0.5 * 0.6)])
def test_a_lone_velocity_or_effort_is_not_taken_for_a_position(mjcf, term, speed):
    env = env_on(mjcf(sliders("a")), 1, SERVO, actions={"a": term})
    settled(env, [[0.5]], 30)
    assert env.robot.joint_vel().item() == near(speed, 1e-3)


def test_smoothing_starts_from_the_default_pose_in_every_episode(mjcf):
    term = Term(terms.QposTerm, smoothing=0.75)
    env = env_on(
        mjcf(sliders("a")),
        1,
        SERVO | {"default_pos": 0.2},
        actions={"a": term},
        episode_seconds=0.06,
    )
    targets = [(env.step(torch.ones(1, 1)), env.actions.processed["a"].item())[1] for _ in range(5)]
    assert targets == near([0.4, 0.55, 0.2, 0.4, 0.55])


def test_an_arm_and_a_gripper_compose_and_take_a_dict(mjcf):
    actions = {
        "grip": Term(terms.BinaryGripperTerm, joints=("c", "b"), open={"c": 0.5}, closed=0.1),
        "arm": Term(terms.QposTerm, joints="a", scale=0.5),
    }
    env = env_on(mjcf(sliders(*"abc")), 2, SERVO, actions=actions)
    manager, grip, arm = env.actions, torch.tensor([[-0.01], [0.0]]), torch.tensor([[1.0], [-1.0]])
    assert (manager.total_action_dim, manager.get_term("grip").action_dim) == (2, 1)
    env.step({"arm": arm, "grip": grip})
    env.step(TensorDict(arm=arm / 2, grip=grip, batch_size=[2]))
    assert (flat(manager.previous), flat(manager.raw)) == (
        near([-0.01, 1, 0, -1]),
        near([-0.01, 0.5, 0, -0.5]),
    )
    assert {name: flat(x) for name, x in manager.processed.items()} == {
        "grip": near([0.1, 0.1, 0.5, 1]),
        "arm": near([0.25, -0.25]),
    }
    assert settled(env, [[-1.0, 1], [1, 0]]) == near([0.5, 0.1, 0.1, 0, 1, 0.5], 1e-3)
    for action, message in (
        ({"arm": arm}, 'no part for the term "grip"'),
        ({"arm": arm, "grip": grip, "gripp": grip}, 'Did you mean "grip"'),
        ({"arm": arm, "grip": grip[0]}, r"action\.grip: has shape \(1,\), not \(2, 1\)"),
    ):
        with pytest.raises(InputError, match=message):
            env.step(action)
    with pytest.raises(InputError, match=r"actions\.arm: b already has actions\.grip"):
        env_on(mjcf(sliders(*"abc")), 2, SERVO, actions=actions | {"arm": terms.DeltaQposTerm})


def test_the_action_rate_is_of_raw_actions(mjcf):
    rewards = {"smooth": Reward(50.0, terms.action_rate_l2)}
    env = env_on(
        mjcf(sliders("a")),
        1,
        SERVO,
        actions={"a": Term(terms.DeltaQposTerm, scale=0.1)},
        rewards=rewards,
    )
    assert [env.step(torch.tensor([[x]]))[1].item() for x in (0.5, 0.5, -0.5)] == near([0.25, 0, 1])


class Doubling(ActionTerm):
    action_dim = 1

    def __init__(self, env, *, factor: float = 2.0):
        self.factor, self.robot = factor, env.robot

    def process(self, action):
        return self.factor * action

    def apply(self, processed):
        self.robot.targets["effort"].copy_(processed)


def test_a_users_term_has_its_command_kept_until_a_reset(mjcf):
    env = env_on(mjcf(sliders("a")), actions={"own": Doubling})
    assert flat(env.actions.processed["own"]) == [0, 0]
    env.step(idle(env) + 0.5)
    env.reset(env_ids=rows(env, 0))
    assert flat(env.actions.processed["own"]) == [0, 1]
    other = env_on(mjcf(sliders("a")), actions={"own": Doubling})
    unstepped = other.state_dict()
    other.load_state_dict(env.state_dict())
    other.copy_rows([1, 1])
    env.load_state_dict(unstepped)
    assert [flat(x.actions.processed["own"]) for x in (other, env)] == [[1, 1], [0, 0]]


@pytest.mark.parametrize("lacking", ["action_dim", "process"])
def test_a_term_without_its_width_or_processing_cannot_be_made(lacking):
    members = {k: vars(Doubling)[k] for k in ("action_dim", "process", "apply") if k != lacking}
    with pytest.raises(TypeError, match=lacking):
        type("Partial", (ActionTerm,), members)()


@pytest.mark.parametrize(
    ("settings", "force"),
    [
        ({"scale": 0.1, "offset": "default"}, 200 * 0.1),
        ({"target": "vel"}, 20),
        ({"target": "effort", "scale": 99}, 60),
    ],
)
def test_a_tendon_has_its_files_drive_in_its_own_units(mjcf, settings, force):
    robot = {"tendons": "sum", "default_pos": {"a": 0.3}}
    env = env_on(mjcf(PAIR), 1, robot, actions={"pull": Term(terms.TendonTerm, **settings)})
    env.step(torch.ones(1, 1))
    assert env.robot.joint_effort(("tendon/sum",))[0, 0].item() == near(force, 1e-4)


def test_a_tendon_reaches_its_length_and_must_be_named(mjcf):
    env = env_on(mjcf(PAIR), 1, {"tendons": "sum"}, actions={"pull": terms.TendonTerm})
    assert settled(env, [[0.5]]) == near([0.25, 0.25], 1e-3)
    with pytest.raises(InputError, match=r"Name some as robot\.tendons"):
        env_on(mjcf(PAIR), actions={"pull": terms.TendonTerm})


def test_the_pandas_tendon_works_its_gripper(panda):
    grip = {"func": "BinaryGripperTerm", "tendons": "split", "open": 0.04, "closed": 0.0}
    env = gaitway.make("reach", 2, overrides={"robot.file": panda, "actions.grip": grip})
    for _ in range(20):
        env.step({"arm": torch.zeros(2, 7), "grip": torch.tensor([[1.0], [-1.0]])})
    assert flat(env.robot.joint_pos("finger_joint.")) == near([0.04, 0.04, 0, 0], 1e-3)


def test_each_joint_has_its_own_delay(mjcf):
    env = env_on(mjcf(sliders(*"abc")), 1, {"delay": {"a": 1, "c": 6}})
    efforts = torch.cat(
        [(env.step(idle(env) + 1), env.robot.joint_effort()[0])[1] for _ in range(2)]
    )
    assert efforts.T.tolist() == [[0] + [1] * 7, [1] * 8, [0] * 6 + [1] * 2]


@pytest.mark.parametrize(
    ("speed", "command", "effort"),
    [(0, 99, 6), (1, 99, 5), (1, 3, 3), (1, -99, -6), (-1.5, -99, -2.5), (3, 99, -5), (3, 0, -5)],
)
def test_a_dc_motors_effort_falls_with_its_speed(mjcf, speed, command, effort):
    robot = {"effort_limit": 6.0, "stall_effort": {"b": 10.0}, "no_load_speed": {"b": 2.0}}
    env = env_on(mjcf(sliders("a", "b")), 1, robot, control_dt=0.005)
    env.robot.write_joints(env.all_rows, vel=float(speed))
    env.step(idle(env) + command)
    plain = max(-6, min(command, 6))
    assert flat(env.robot.joint_effort()) == near([plain, effort])
    assert flat(env.robot.joint_vel()) == near([speed + 0.005 * x for x in (plain, effort)], 1e-3)


def test_a_dc_motor_levels_off_at_its_no_load_speed_and_keeps_its_pd_law(mjcf):
    file, motor = mjcf(sliders("a")), {"effort_limit": 20.0, "no_load_speed": 0.5}
    env = env_on(file, 1, motor)
    settled(env, [[99.0]], 30)
    assert env.robot.joint_vel().item() == near(0.5, 1e-3)
    env = env_on(file, 1, motor | SERVO, actions={"a": terms.QposTerm})
    env.robot.write_gains(env.all_rows, damping=10.0)
    env.robot.write_joints(env.all_rows, vel=0.1)
    env.step(idle(env) + 0.01)
    assert env.robot.joint_effort()[0, 0].item() == near(400 * 0.01 - 10 * 0.1)
    with pytest.raises(InputError, match=r"robot\.stall_effort: a has no effort limit"):
        env_on(file, 1, {"no_load_speed": 1.0})
    with pytest.raises(
        InputError, match=r"would chatter at this physics_dt\. Make that under 0\.004 s"
    ):
        env_on(file, 1, {"effort_limit": 500.0, "no_load_speed": 1.0})


def test_embodichains_actions_section_loads_as_it_is(tmp_path):
    def actions_of(section):
        (tmp_path / "a.json").write_text(json.dumps({"actions": section}))
        return RunConfig.of("reach", tmp_path / "a.json").task.actions

    found = actions_of(
        {"delta": {"func": "DeltaQposTerm", "params": {"scale": 0.1}, "mode": "pre"}}
    )
    assert [(name, term.func, term["scale"], term["joints"]) for name, term in found.items()] == [
        ("delta", terms.DeltaQposTerm, 0.1, ".*")
    ]
    own = actions_of({"own": {"func": "test_drive_terms:Doubling", "params": {"factor": 3}}})["own"]
    assert (own.func, own["factor"]) == (Doubling, 3)
    for entry, message in (
        ({"params": {"scael": 1}}, r'actions\.a\.scael: unknown setting.*Did you mean "scale"'),
        ({"params": {}, "mode": "post"}, r"actions\.a\.mode: unknown setting"),
    ):
        with pytest.raises(InputError, match=message):
            actions_of({"a": {"func": "QposTerm"} | entry})


def own_params(env, *, params: dict | None = None):
    return torch.full((env.num_envs,), params["value"])


def test_a_terms_own_setting_may_be_called_params():
    mine = {"func": "test_drive_terms:own_params", "weight": 1, "params": {"value": 2.0}}
    env = gaitway.make("cartpole", overrides={"rewards": {"mine": mine}})
    assert (len(env.rewards()), flat(env.rewards()["mine"])) == (5, [2])


def test_targets_that_the_controller_cannot_follow_are_not_exported(mjcf):
    class Driving(Doubling):
        driven = ("b",)

    class Timid(terms.DeltaQposTerm):
        def process(self, action):
            return super().process(action / 10)

    for actions in {"a": Term(terms.QposTerm, joints="a"), "b": Driving}, {"a": Timid}:
        assert exported_terms(env_on(mjcf(sliders("a", "b")), 1, SERVO, actions=actions)) == {}
