"""`ant` and `humanoid` against Gymnasium's own envs."""

import gymnasium
import numpy as np
import pytest
import torch

import gaitway
from gaitway.errors import InputError

TASKS = ["ant", "ant-direct", "humanoid", "humanoid-direct"]


def theirs(task):
    return gymnasium.make(f"{task.partition('-')[0].title()}-v5")


def place(env, gym):
    for field in "qpos", "qvel", "qacc_warmstart":
        value = torch.tensor(getattr(gym.unwrapped.data, field))
        env.scene.write(field, slice(None), env.all_rows, value)


def assert_same_step(env, gym, action):
    seen, reward, terminated, _, _ = gym.step(action)
    _, our_reward, our_end, _, extras = env.step(torch.from_numpy(action)[None])
    np.testing.assert_allclose(extras["final_obs"]["policy"][0], seen, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(our_reward[0], reward, rtol=1e-4, atol=1e-4)
    assert our_end.item() == terminated
    return seen, terminated


@pytest.mark.parametrize("task", TASKS)
def test_a_step_from_the_same_state_agrees(task):
    with gaitway.make(task) as env, theirs(task) as gym:
        assert env.single_action_space == gym.action_space
        assert env.single_observation_space["policy"].shape == gym.observation_space.shape
        assert (env.max_episode_length, env.step_dt) == (1000, pytest.approx(gym.unwrapped.dt))
        gym.reset(seed=0)
        gym.action_space.seed(0)
        data, ends, touches = gym.unwrapped.data, 0, 0
        for _ in range(400):
            data.qpos[0] += 1  # far from the origin, where float32 would lose the speed
            gym.unwrapped.set_state(data.qpos, data.qvel)
            place(env, gym)
            seen, ended = assert_same_step(env, gym, gym.action_space.sample())
            ends, touches = ends + ended, touches + seen[-78:].any()
            if ended:
                gym.reset()
        assert ends > 1
        assert touches > 40


@pytest.mark.parametrize("task", TASKS)
def test_the_first_steps_of_an_episode_agree(task):
    with gaitway.make(task, seed=3) as env, theirs(task) as gym:
        gym.reset(seed=0)
        state = (env.scene.backend.state(field)[0].numpy() for field in ("qpos", "qvel"))
        gym.unwrapped.set_state(*state)
        first = env.get_observations()["policy"][0]
        np.testing.assert_allclose(first, gym.unwrapped._get_obs(), rtol=1e-6, atol=1e-6)
        rng = np.random.default_rng(0)
        for _ in range(8):  # quarters times a gear are exact, so the two cannot drift apart
            action = rng.integers(-1, 2, gym.action_space.shape).astype(np.float32) / 4
            assert_same_step(env, gym, action)


@pytest.mark.parametrize("task", TASKS)
def test_episodes_start_as_gymnasiums_do(task):
    with gaitway.make(task, 1000) as env, theirs(task) as gym:
        ours = env.get_observations()["policy"].double().numpy()
        gym.reset(seed=0)
        starts = np.stack([gym.reset()[0] for _ in range(1000)])
    assert (np.abs(ours.mean(0) - starts.mean(0)) <= 0.2 * starts.std(0) + 1e-5).all()
    np.testing.assert_allclose(ours.std(0), starts.std(0), rtol=0.25, atol=1e-4)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sensors.record.fields": ["xpos", "cfrc"]}, 'fields: "cfrc" cannot be recorded'),
        ({"sensors.record.fields": ["xpos"]}, 'does not record "cfrc_ext"'),
        ({"events.reset.noise.pos": -1}, "events.reset.noise: pos, vel and vel_std must"),
    ],
)
def test_bad_settings_are_named(overrides, message):
    with pytest.raises(InputError, match=message):
        gaitway.make("ant", overrides=overrides)
