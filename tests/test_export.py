"""The exported controller against the live policy."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from samples import Counter, env_on, flat, near, sliders
from torch import nn

import gaitway
from gaitway import Agent, Term, terms
from gaitway.rl import PPO
from gaitway.runs.evaluation import run_episodes
from gaitway.runs.exporting import readings_of, to_onnx

LAYERED = {
    "observations.policy.joint_pos": {"history": 3, "delay": 2, "scale": 2.0, "bias": 0.02},
    "observations.policy.joint_vel": {"clip": 3.0, "scale": 0.1},
    "observations.policy.last_action": {"history": 2, "delay": 2},
    "observations.policy.gait_phase": {"delay": 3},
    "observations.policy.linear": {"func": "base_height"},  # also a name in the exporter's graph
    "actions.legs": {
        "joints": [".*_knee", ".*_pitch"],
        "bound": 0.3,
        "clip": {".*_knee": [-1.72, 0]},
    },
}


@pytest.mark.parametrize(
    ("task", "overrides"),
    [("cartpole-direct", {}), ("cartpole", {}), ("velocity", {}), ("velocity", LAYERED)],
)
def test_the_file_matches_the_live_policy(exported, task, overrides):
    env = gaitway.make(task, 5, overrides=overrides | {"episode_seconds": 0.6})
    ppo = PPO(env, Agent())
    ppo.train(3)
    policy = ppo.policy()
    controller = exported(env, policy)
    obs, state = env.reset()[0], controller.initial_state(5)
    for _ in range(70):
        outputs = controller(readings_of(env), state)
        action = policy(obs["policy"]).clamp(*env.action_bounds)
        assert outputs["action"].ravel() == near(flat(action))
        obs, _, terminated, truncated, _ = env.step(action)
        going = ~(terminated | truncated).numpy()
        for name, target in ("joint_target", "pos"), ("joint_effort", "effort"):
            if name in outputs:
                given = env.robot.targets[target][:, env.robot.columns("drive", "@actuated")]
                assert outputs[name][going].ravel() == near(flat(given[going]), 1e-4)
        state = outputs["next_state"] * going[:, None].astype(np.float32)


def test_the_normaliser_and_the_bounds_are_inside(exported):
    ppo = PPO(Counter(), Agent(hidden=()))
    nn.init.ones_(ppo.actor.network[0].weight)
    ppo.actor.normalizer.update(torch.tensor([[3.0], [7.0]]))  # mean 5, deviation 2
    controller = exported(Counter(), ppo.policy())
    outputs = controller({"policy": [[9.0], [1e6], [5.0]]}, controller.initial_state(3))
    assert outputs["action"].ravel() == near([2, 100, 0])


GAINS = {"hip": 40.0, "knee": 25.0, "ankle": 8.0}


@pytest.mark.parametrize(
    ("actuator", "robot"),
    [
        ('<position joint="{}" kp="{}"/>', {}),
        ('<general joint="{0}" gainprm="{1}" biastype="affine" biasprm="0 -{1}"/>', {}),
        ('<motor joint="{}"/>', {"stiffness": GAINS}),
    ],
)
def test_gains_follow_the_joints_and_not_the_actuators(mjcf, exported, actuator, robot):
    reverse = "".join(actuator.format(*pair) for pair in reversed(GAINS.items()))
    file = mjcf(sliders("hip", "knee", "toe", "ankle", actuators=reverse))
    env = env_on(file, 1, robot, actions={"legs": terms.QposTerm})
    metadata = exported(env, nn.Linear(4, 3)).metadata
    assert env.single_action_space.shape == (3,)
    assert list(zip(metadata["joints"], metadata["stiffness"], strict=True)) == list(GAINS.items())


def test_lists_and_targets_are_in_the_order_of_the_action(mjcf, exported):
    robot = {"stiffness": {"a": 1, "b": 2, "c": 3, "d": 4}, "default_pos": {"d": 0.4}}
    actions = {"first": Term(terms.QposTerm, joints=("c", "a"), scale=2.0)}
    actions["second"] = Term(terms.QfTerm, joints="b", scale=5.0)
    policy = {"pos": Term(terms.joint_pos, joints=("c", "a", "b"))}
    env = env_on(mjcf(sliders(*"abcd")), 1, robot, actions=actions, observations={"policy": policy})
    controller = exported(env, nn.Identity())
    assert controller.metadata["joints"] == ["c", "a", "b", "d"]
    assert controller.metadata["stiffness"] == [3, 1, 0, 4]
    assert controller.metadata["inputs"]["pos"] == {
        "unit": "m",
        "frame": "joint",
        "joints": list("cab"),
    }
    outputs = controller({"pos": [[0.1, 0.2, 0.3]]}, controller.initial_state(1))
    assert outputs["joint_target"][0] == near([0.2, 0.4, 0, 0.4])
    assert outputs["joint_effort"][0] == near([0, 0, 1.5, 0])


def test_the_format_of_velocitys_controller():
    env = gaitway.make("velocity")
    content = to_onnx(env, PPO(env).policy())
    onnx.checker.check_model(content, full_check=True)
    session = onnxruntime.InferenceSession(content)
    widths = {"base_ang_vel": 3, "projected_gravity": 3, "command": 3, "joint_pos": 12}
    widths |= {"joint_vel": 12, "state": 14, "action": 12, "next_state": 14, "joint_target": 12}
    ports = [*session.get_inputs(), *session.get_outputs()]
    assert {port.name: port.shape for port in ports} == {k: ["N", v] for k, v in widths.items()}
    assert {port.type for port in ports} == {"tensor(float)"}
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["gaitway"])
    assert (metadata["format"], metadata["control_dt"], metadata["quaternions"]) == (
        1,
        0.02,
        "wxyz",
    )
    assert metadata["inputs"]["base_ang_vel"] == {"unit": "rad/s", "frame": "base"}
    assert metadata["default_pos"] == [0, 0.85, -1.7] * 4
    assert metadata["effort_limit"] == [25, 25, 35] * 4
    assert b".py" not in content  # no stack traces, so none of this machine's paths


def test_evaluation_gives_short_and_long_episodes_the_same_weight(exported):
    class Uneven(Counter):
        def terminations(self):
            return {"fell": self.count[:, 0] >= torch.tensor([10, 100])}

    env = Uneven(limit=1000)
    summary = run_episodes(env, exported(env, nn.Identity()))
    assert (summary.episodes, summary.mean_length) == (2, 55)
