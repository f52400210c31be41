"""Our envs as Gymnasium's `VectorEnv`, against its own `SyncVectorEnv` and under its wrappers."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import vector as wrappers
from hypothesis import given
from hypothesis import strategies as st
from probes import Careless, Copycat
from samples import Counter, flat, near

import gaitway
from gaitway import InputError
from gaitway.rl.gymnasium import GymVectorEnv

FALL = 60


class OneCounter(gymnasium.Env):
    """`Counter`, as one plain env with a limit of 3 steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-100, 100, (1,))

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.count += 1
        count, fell = self.count, action[0] > 50
        info = {"diverged": False, "episode_return": count * (count + 1) / 2}
        info["episode_length"] = count
        return np.float32([count]), count, fell, count == 3 and not fell, info


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if "episode_terms" not in key}
    if isinstance(value, tuple | list | np.ndarray):
        return [plain(item) for item in value]
    return value


def push(*values):
    return np.float32(values)[:, None]


def test_a_case_worked_by_hand():
    env = GymVectorEnv(Counter(limit=3))
    assert isinstance(env, VectorEnv)
    assert env.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
    assert plain(env.reset()) == [[[0], [0]], {}]
    steps = [env.step(push(first, 0)) for first in (0, FALL, 0, 0)]
    obs, rewards, terminated, truncated, infos = map(plain, zip(*steps, strict=True))
    assert obs == [[[1], [1]], [[0], [2]], [[1], [0]], [[2], [1]]]
    assert rewards == [[1, 1], [2, 2], [1, 3], [2, 1]]
    assert terminated == [[0, 0], [1, 0], [0, 0], [0, 0]]
    assert truncated == [[0, 0], [0, 0], [0, 1], [0, 0]]
    assert [info.get("final_obs") for info in infos] == [None, [[2], None], [None, [3]], None]
    assert [info.get("_final_obs") for info in infos] == [None, [1, 0], [0, 1], None]
    terms = steps[2][4]["final_info"]["episode_terms"]
    assert plain([terms["reward/count"], terms["ending/time_out"]]) == [[0, 6], [0, 1]]


@given(st.lists(st.tuples(st.booleans(), st.tuples(*[st.booleans()] * 3)), max_size=12))
def test_any_steps_and_masked_resets_give_what_sync_vector_env_gives(moves):
    ours = GymVectorEnv(Counter(3, limit=3))
    theirs = SyncVectorEnv([OneCounter] * 3, autoreset_mode=AutoresetMode.SAME_STEP)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    records = []
    for env in ours, theirs:
        records.append([env.reset()])
        for is_reset, mask in moves:
            records[-1].append(
                env.reset(options={"reset_mask": np.array(mask)})
                if is_reset and any(mask)
                else env.step(push(*mask) * FALL)
            )
    assert plain(records[0]) == plain(records[1])
    assert [x.dtype for x in ours.step(push(0, 0, 0))[:4]] == [
        x.dtype for x in theirs.step(push(0, 0, 0))[:4]
    ]


def test_what_was_returned_never_changes_though_the_env_reuses_its_buffers():
    inner = Careless(gift=5)
    env, actions = GymVectorEnv(inner), push(1, 2)
    first, _ = env.reset()
    steps = [env.step(actions) for _ in range(4)]
    env.step(actions)
    obs, rewards, terminated, truncated = ([flat(s[i])[0] for s in steps] for i in range(4))
    assert (flat(first), obs, rewards) == ([10, 10], [20, 10, 20, 10], [1, 1, 6, 1])
    assert (terminated, truncated) == ([0] * 4, [0, 1] * 2)
    assert plain(steps[1][4]["final_obs"]) == [[30], [30]]


@pytest.mark.parametrize("ending", [{"fails": True}, {"finite": True}])
def test_a_last_step_failure_and_a_finite_horizon_are_terminated(ending):
    env = GymVectorEnv(Careless(**ending))
    env.step(push(0, 0))
    assert plain(env.step(push(0, 0))[2:4]) == [[1, 1], [0, 0]]


def test_episode_statistics_follow_failures_time_outs_and_masked_resets():
    env = wrappers.RecordEpisodeStatistics(GymVectorEnv(Counter(limit=3)))
    env.reset()
    env.step(push(0, 0))
    env.step(push(FALL, 0))
    env.step(push(0, 0))
    env.reset(options={"reset_mask": np.array([True, False])})
    infos = [env.step(push(0, 0))[4] for _ in range(3)][-1]
    assert (list(env.return_queue), list(env.length_queue)) == ([3, 6, 6, 6], [2, 3, 3, 3])
    assert flat(infos["episode"]["r"]) == [6, 6]


def test_the_action_reward_and_info_wrappers_work():
    inner = Counter(limit=3)
    env = wrappers.ClipAction(wrappers.RescaleAction(GymVectorEnv(inner), *np.float32([[-1], [1]])))
    env = wrappers.ClipReward(wrappers.TransformReward(env, lambda reward: 2 * reward), 0, 3)
    env = wrappers.DictInfoToList(env)
    env.reset()
    assert flat(env.step(push(0.25, -7))[1]) == [2, 2]
    assert flat(inner.action) == [25, -100]
    _, reward, _, _, (fell, running) = env.step(push(1, 0))
    assert (flat(reward), set(fell)) == ([3, 3], {"final_obs", "final_info"})
    assert (flat(fell["final_obs"]), fell["final_info"]["episode_return"]) == ([2], 3)
    assert running == {"diverged": False, "episode_return": 3, "episode_length": 2}


def test_normalized_rewards_are_those_on_sync_vector_env():
    theirs = SyncVectorEnv([OneCounter] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    rewards = []
    for env in map(wrappers.NormalizeReward, (GymVectorEnv(Counter(limit=3)), theirs)):
        env.reset()
        rewards.append([flat(env.step(push(first, 0))[1]) for first in (0, FALL, 0, 0, 0)])
    assert np.ravel(rewards[0]) == near(np.ravel(rewards[1]))


@pytest.mark.parametrize("kind", ["discrete", "multi", "matrix"])
def test_dicts_images_and_every_kind_of_action_stay_in_their_spaces(kind):
    inner = Copycat(3, kind=kind)
    env = GymVectorEnv(inner, ("policy", "critic"))
    assert env.reset()[0] in env.observation_space
    env.action_space.seed(0)
    for _ in range(4):
        actions = env.action_space.sample()
        obs, *_ = env.step(actions)
    assert obs in env.observation_space
    assert flat(inner.action) == flat(actions - (kind == "discrete"))  # which starts at -1
    final = env.step(actions)[4]["final_obs"][2]["policy"]
    picture = final["seen"]["picture"]
    assert (final["age"], picture.shape, picture.dtype, picture.max()) == (5, (2, 2, 3), "u1", 51)


def test_a_seed_fixes_the_rows_that_are_reset_and_no_others():
    env = GymVectorEnv(gaitway.make("cartpole-direct", 3))
    first, other = env.reset(seed=4)[0], env.reset(seed=np.int64(5))[0]
    mixed, _ = env.reset(seed=4, options={"reset_mask": np.array([False, True, False])})
    assert (first != other).all()
    assert plain(mixed) == plain([other[0], first[1], other[2]])
    assert env.np_random_seed == 4


def test_rendering_and_closing_reach_the_env():
    inner = Careless()
    assert GymVectorEnv(inner).render() is None
    inner.render_mode, inner.render = "rgb_array", lambda: torch.zeros(4, 6, 3, dtype=torch.uint8)
    env = GymVectorEnv(inner)
    assert [frame.shape for frame in env.render()] == [(4, 6, 3)] * 2
    wrappers.ClipReward(env, 0, 1).close()
    assert (env.closed, inner.is_closed, env.metadata["render_fps"]) == (True, True, 50)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda env: env.step(np.zeros((3, 1))), r"actions: has shape \(3, 1\), not \(2, 1\)"),
        (lambda env: env.reset(seed=[1, 2]), "seed: must be one whole number"),
        (lambda env: env.reset(options={"reset_mask": [0, 1]}), "reset_mask: must be 2 booleans"),
        (lambda env: env.reset(options={"low": 1}), 'options: there is no "low"'),
        (lambda env: GymVectorEnv(env.env, "critc"), 'groups: there is no "critc".*critic'),
        (lambda env: GymVectorEnv(object()), "object is not a batched RL env"),
    ],
)
def test_bad_input_is_named(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse(GymVectorEnv(Counter()))
