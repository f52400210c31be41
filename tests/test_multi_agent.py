"""Envs with several agents, and the cart with a double pendulum."""

import mujoco
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from samples import flat, near

import gaitway
from gaitway import InputError, MultiAgentEnv, PerAgentEnv

TASK = "pendulum-multi-agent"
BOXES = {"a": spaces.Box(-100, 100, (1,)), "b": spaces.Box(-2, 2, (2, 1))}
CHOICES = {"a": spaces.Discrete(3, start=-1), "b": spaces.MultiDiscrete([2, 4])}


class Pair(MultiAgentEnv):
    """In two steps "a" sees 10, 20, 30, "b" ten times that, and the state is ten times that.

    They earn 1 and 2 a step. A row fails when the action of "a" is over 50.
    """

    def __init__(self, num_envs=2, device="cpu", seed=0, *, actions=BOXES, has_state=True):
        super().__init__(
            num_envs, device, seed, control_dt=0.5, episode_seconds=1.0, action_spaces=actions
        )
        self.level, self.pay = self.buffer("level", 1, fill=1), self.buffer("pay")
        self.has_state = has_state

    def start(self, mask):
        pass

    def advance_agents(self, actions):
        self.given = {agent: action.clone() for agent, action in actions.items()}
        self.level += 1
        self.pay[:] = 1

    def observe_agents(self):
        return {"b": 100 * self.level, "a": 10 * self.level}

    def observe_state(self):
        return 1000 * self.level if self.has_state else None

    def reward_agents(self):
        return {"b": {"one": self.pay, "more": self.pay}, "a": {"one": self.pay}}

    def terminations(self):
        return {"fell": self.action[:, 0] > 50}


def actions(a=(0, 0)):
    return {"a": torch.tensor(a).float()[:, None], "b": torch.zeros(2, 2, 1)}


def listed(by_agent):
    return {agent: flat(value) for agent, value in by_agent.items()}


def test_each_agent_gets_its_own_final_observation_and_reward():
    env = PerAgentEnv(Pair())
    assert listed(env.reset()[0]) == {"a": [10, 10], "b": [100, 100]}
    first, state = env.step(actions(a=(60, 0))), env.state()
    obs, rewards, terminated, truncated, extras = env.step(actions())
    assert listed(obs) == listed(env.get_observations()) == {"a": [20, 10], "b": [200, 100]}
    assert listed(rewards) == listed(first[1]) == {"a": [1, 1], "b": [2, 2]}
    assert (listed(first[2]), listed(first[3])["a"]) == ({"a": [1, 0], "b": [1, 0]}, [0, 0])
    assert (listed(truncated), listed(terminated)["a"]) == ({"a": [0, 1], "b": [0, 1]}, [0, 0])
    assert [flat(extras[agent]["final_obs"]) for agent in "ab"] == [[20, 30], [200, 300]]
    assert (flat(extras["final_state"]), flat(env.state())) == ([2000, 3000], [2000, 1000])
    assert (flat(state), flat(first[4]["b"]["final_obs"])) == ([1000, 2000], [200, 200])
    assert env.env.statistics.pop().rewards == {"b/one": 1.5, "b/more": 1.5, "a/one": 1.5}


def test_the_single_agent_form_keeps_the_final_observations():
    env = Pair()
    env.step(torch.zeros(2, 3))
    obs, reward, _, truncated, extras = env.step(torch.tensor([[7.0, -9, 1]] * 2))
    assert listed(obs) == {"policy": [10, 100] * 2, "critic": [1000] * 2}
    assert listed(extras["final_obs"]) == {"policy": [30, 300] * 2, "critic": [3000] * 2}
    assert (flat(reward), flat(truncated)) == ([3, 3], [1, 1])
    assert (env.given["a"][0].tolist(), env.given["b"][0].tolist()) == ([7], [[-2], [1]])


def test_without_a_state_of_its_own_the_state_is_all_observations():
    env = PerAgentEnv(Pair(has_state=False))
    env.step(actions())
    assert flat(env.step(actions())[4]["final_state"]) == [30, 300] * 2
    assert (flat(env.state()), env.state_space.shape) == ([10, 100] * 2, (2,))


def test_discrete_actions_keep_their_own_ranges():
    env = PerAgentEnv(Pair(actions=CHOICES))
    assert env.env.single_action_space == spaces.MultiDiscrete([3, 2, 4], start=[-1, 0, 0])
    env.step({"a": [-1, 1], "b": [[0, 3], [1, 2]]})
    assert {k: x.tolist() for k, x in env.env.given.items()} == {
        "a": [-1, 1],
        "b": [[0, 3], [1, 2]],
    }


def test_a_diverged_row_pays_no_agent_and_names_the_one_that_saw_it(caplog):
    class Broken(Pair):
        def observe_agents(self):
            seen = super().observe_agents()
            return seen | {"b": seen["b"] / (self.action[:, :1] != 7)}

    _, rewards, terminated, _, extras = PerAgentEnv(Broken()).step(actions(a=(7, 0)))
    assert (listed(rewards), flat(terminated["b"])) == ({"a": [0, 1], "b": [0, 2]}, [1, 0])
    assert flat(extras["b"]["final_obs"]) == [100, 200]
    assert "env 0 diverged on step 1, in observations.b" in caplog.text


def with_hook(**hooks):
    return type("Changed", (Pair,), hooks)()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Pair(actions={}), "action_spaces: must be a dict of spaces by agent"),
        (lambda: Pair(actions=BOXES | {"b": CHOICES["b"]}), "action_spaces: must be all Boxes"),
        (lambda: Pair(actions={"a": BOXES["a"]}), r"observations: .* keys \['a'\], not \['b', 'a'"),
        (lambda: with_hook(observe_agents=lambda _: {"a": {}, "b": {}}), "observations.a: must be"),
        (lambda: with_hook(reward_agents=lambda _: {"a": {}}), "rewards: must be a dict with"),
        (lambda: with_hook(reward_agents=lambda _: {"a": 1, "b": 1}), "rewards.a: must be a dict"),
        (lambda: with_hook(reward_agents=lambda _: {"a": {}, "b": {"x": 1}}), "rewards.b/x: must"),
        (lambda: Pair().step(actions()), "action: is a dict.*PerAgentEnv"),
        (lambda: PerAgentEnv(Pair()).step(torch.zeros(2, 3)), "actions: .* not a Tensor"),
        (lambda: PerAgentEnv(Pair()).step(actions(a=(0,))), r"actions.a: has shape \(1, 1\)"),
        (lambda: PerAgentEnv(gaitway.make("cartpole-direct")), "CartpoleDirect is not a Multi"),
    ],
)
def test_bad_input_is_named(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_pendulum_keeps_the_contract(device):
    assert gaitway.check_env(gaitway.make(TASK, 5, device)) == list(range(1, 11))


ROD = f'<inertial pos="0 0 0.5" mass="0.1" diaginertia="{0.1 / 12} {0.1 / 12} 1e-9"/>'
MODEL = mujoco.MjModel.from_xml_string(f"""
<mujoco><option timestep="0.01" integrator="Euler"/><worldbody><body>
  <joint type="slide" axis="1 0 0"/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
  <body><joint axis="0 1 0"/>{ROD}<body pos="0 0 1"><joint axis="0 1 0"/>{ROD}</body></body>
</body></worldbody></mujoco>""")


@given(st.integers(0, 2**32))
def test_the_pendulum_moves_and_is_seen_as_in_mujoco(seed):
    env = PerAgentEnv(gaitway.make(TASK, 1, seed=seed, overrides={"jitter": 3.0}))
    data, (push, turn) = mujoco.MjData(MODEL), np.random.default_rng(seed).uniform(-1, 1, 2)
    joints = env.state().reshape(2, 3).double().numpy()
    joints[:, 2] -= joints[:, 1]
    data.qpos, data.qvel, data.qfrc_applied = *joints, [20 * push, 0, 0.5 * turn]
    mujoco.mj_step(MODEL, data, 2)
    _, rewards, _, _, extras = env.step({"cart": [[push]], "pendulum": [[turn]]})
    (x, pole, joint), (speed, pole_spin, joint_spin) = data.qpos, data.qvel
    assert flat(extras["cart"]["final_obs"]) == near([x, speed, pole, pole_spin], 2e-5)
    assert flat(extras["pendulum"]["final_obs"]) == near([pole + joint, joint, joint_spin], 2e-5)
    expected = {
        "cart": 1 - pole**2 - 0.1 * x**2 - 0.01 * (speed**2 + pole_spin**2),
        "pendulum": 1 - (pole + joint) ** 2 - 0.01 * (pole_spin + joint_spin) ** 2,
    }
    assert {agent: reward.item() / 0.02 for agent, reward in rewards.items()} == near(
        expected, 1e-4
    )
