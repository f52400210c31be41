"""The ten guarantees, on hand-written envs and on tasks."""

import math

import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from samples import SLIDER, Counter, age, env_on, flat, idle, near, rows

import gaitway
from gaitway import InputError, Interval, Observation, Reward, Term, terms
from gaitway.env.devices import one_torch_thread
from gaitway.env.tree import leaves

FALL = torch.tensor([[99.0], [0.0]])

HANDLED = {
    "episode_seconds": 0.6,
    "robot.delay": {"elbow": 7, "wrist_roll": 2},
    "robot.no_load_speed": {"shoulder_.*": 4.0},
    "actions.grip": {"func": "BinaryGripperTerm", "joints": ".*_finger", "smoothing": 0.5},
}
TASK_SPACE = [
    {"func": func, "pose_dim": 6, "relative": True, "scale": 0.05}
    for func in ("EefPoseTerm", "OperationalSpaceTerm")
]

# Everything random and stateful that a task can have.
BUSY = {
    "episode_seconds": 0.5,
    "robot.delay": 3,
    "observations.policy.joint_pos": {"history": 3, "delay": 2, "bias": 0.02, "noise_std": 0.01},
    "observations.critic.feet": {"func": "contacts", "sensor": "feet"},
    "observations.critic.where": {"func": "body_pos", "bodies": "trunk", "mirror": [1, -1, 1]},
    "sensors.feet": {"func": "ContactSensor"},
    "rewards.air": {"func": "feet_air_time", "weight": 1.0},
    "rewards.effort": {"func": "joint_torques_l2", "weight": -1e-4},
    "commands.velocity": {"seconds": [0.04, 0.2], "standing": 0.2},
    "events.interval.push": {"func": "push_by_setting_velocity", "seconds": [0.04, 0.2]},
    "events.interval.wear": {"func": "randomize_gains", "damping": [0.5, 1], "seconds": [0.1, 0.2]},
    "observations.policy.joint_vel.noise": 0.5,
    "events.startup.com": {"func": "randomize_com", "bodies": "trunk", "x": [-0.02, 0.02]},
    "events.reset.mass": {"func": "randomize_mass", "scale": [0.8, 1.2]},
    "events.reset.gains": {"func": "randomize_gains", "stiffness": [0.8, 1.2]},
    "events.reset.grip": {"func": "randomize_friction", "friction": [0.4, 1.0]},
    "events.reset.base": {"func": "reset_root_state_uniform", "yaw": [-3, 3]},
    "curricula.speed": {"func": "scale_commands", "stages": [[0, 0.5], [20, 1.0]]},
}


@pytest.fixture(params=["direct", "task"])
def counter(request, mjcf):
    """Two envs that observe and earn their step count, with a limit of 5 steps."""
    if request.param == "direct":
        return Counter()
    return env_on(
        mjcf(SLIDER),
        episode_seconds=0.1,
        observations={"policy": {"age": age}, "critic": {"age": age}},
        rewards={"count": Reward(50.0, age)},
        terminations={"fell": lambda env: env.action[:, 0] > 50},
    )


@pytest.mark.parametrize(
    ("task", "overrides"),
    [("cartpole", {}), ("cartpole-direct", {}), ("velocity", {}), ("velocity", BUSY)]
    + [(task, {"episode_seconds": 0.6}) for task in ("reach", "push-cube", "reorient-cube")]
    + [("push-cube", HANDLED | {"actions.arm": arm}) for arm in TASK_SPACE],
)
def test_built_in_tasks_keep_all_ten(task, overrides):
    with gaitway.make(task, 5, overrides=overrides) as env:
        assert gaitway.check_env(env, steps=30) == list(range(1, 11))


def test_final_observation_in_every_group(counter):
    for _ in range(5):
        obs, _, _, _, extras = counter.step(idle(counter))
    assert {value for _, group in leaves(obs) for value in flat(group)} == {0}
    assert {value for _, group in leaves(extras["final_obs"]) for value in flat(group)} == {5}
    obs, _, terminated, truncated, extras = counter.step(idle(counter))
    assert not (terminated | truncated).any()
    assert flat(extras["final_obs"]["policy"]) == flat(obs["policy"]) == [1, 1]


def test_falling_on_the_last_step_is_no_time_out(counter):
    for _ in range(4):
        counter.step(idle(counter))
    _, _, terminated, truncated, _ = counter.step(FALL)
    assert (flat(terminated), flat(truncated)) == ([True, False], [False, True])


def test_finite_horizon_limit_terminates():
    env = Counter(limit=1, finite=True)
    _, _, terminated, truncated, _ = env.step(idle(env))
    assert (flat(terminated), flat(truncated)) == ([True, True], [False, False])


def test_one_second_is_fifty_steps_in_every_episode(mjcf):
    env = env_on(mjcf(SLIDER), episode_seconds=1.0)
    flags = [env.step(idle(env))[3] for _ in range(150)]
    assert {(flag.dtype, flag.shape) for flag in flags} == {(torch.bool, (2,))}
    assert [step for step, flag in enumerate(flags, 1) if flag.any()] == [50, 100, 150]


@given(st.integers(1, 5000))
def test_limit_survives_rounding(steps):
    assert Counter(limit=steps).max_episode_length == steps


def test_returned_values_never_change(counter):
    kept = [counter.step(action) for action in (idle(counter), FALL, idle(counter))]
    counter.reset()
    assert [reward[1].item() for _, reward, *_ in kept] == near([1, 2, 3])
    assert [obs["policy"][1].item() for obs, *_ in kept] == [1, 2, 3]
    assert [step[2][0].item() for step in kept] == [False, True, False]


def test_writing_to_returned_values_changes_nothing(counter):
    obs, _, _, _, extras = counter.step(idle(counter))
    obs["policy"].fill_(-7)
    assert flat(extras["final_obs"]["policy"]) == [1, 1]
    assert flat(counter.get_observations()["policy"]) == [1, 1]


def rollout(env, steps, before=lambda step: None):
    actions = torch.randn(steps, *idle(env).shape, generator=torch.Generator().manual_seed(0))
    record = []
    for step, action in enumerate(actions):
        before(step)
        obs, reward, *_ = env.step(action)
        record.append(torch.cat([*obs.values(), reward[:, None]], 1))
    return torch.stack(record)


def test_resetting_a_neighbour_changes_nothing():
    quiet, busy = (gaitway.make("velocity", 2, overrides=BUSY) for _ in range(2))
    disturbed = rollout(busy, 100, lambda step: step % 3 or busy.reset(env_ids=[0]))
    reference = rollout(quiet, 100)
    assert torch.equal(disturbed[:, 1], reference[:, 1])
    assert not torch.equal(disturbed[:, 0], reference[:, 0])


@pytest.mark.parametrize(("use_threads", "expected"), [(True, 2), (False, 1)])
def test_an_env_can_keep_torch_off_its_threads(use_threads, expected):
    class Watching(Counter):
        def observe(self):
            return {"policy": self.all_rows[:, None] * float(torch.get_num_threads())}

    env = Watching(1)
    env.use_threads = use_threads
    with one_torch_thread():  # which restores the count
        torch.set_num_threads(2)
        seen = [env.reset()[0], env.step(idle(env))[0]]
        assert torch.get_num_threads() == 2
    assert [obs["policy"].item() for obs in seen] == [expected] * 2


def test_thread_count_changes_nothing_and_the_seed_does():
    def run(threads, seed):
        overrides = BUSY | {"physics.threads": threads}
        return rollout(gaitway.make("velocity", 8, seed=seed, overrides=overrides), 200)

    assert torch.equal(run(1, 0), run(4, 0))
    assert not torch.equal(run(1, 0)[0], run(1, 1)[0])


def test_state_loads_into_a_new_env():
    first = gaitway.make("velocity", 3, seed=0, overrides=BUSY)
    rollout(first, 33)
    second = gaitway.make("velocity", 3, seed=9, overrides=BUSY)
    second.load_state_dict(first.state_dict())
    assert torch.equal(rollout(first, 40), rollout(second, 40))


def test_state_of_another_env_is_refused_whole():
    env = Counter(2)
    env.step(idle(env))
    with pytest.raises(InputError, match=r"of shape \(3, 1\) there and of shape \(2, 1\) here"):
        env.load_state_dict(Counter(3).state_dict())
    assert flat(env.count) == [1, 1]


def test_copied_rows_share_their_luck_until_they_reset():
    env = gaitway.make("velocity", 4, overrides=BUSY)
    env.copy_rows([0, 0, 2, 2])
    for _ in range(20):
        obs = env.step(idle(env))[0]["policy"]
    assert flat(obs[1]) == near(flat(obs[0]), 1e-4)
    assert flat(obs[3]) == near(flat(obs[2]), 1e-4)
    assert not torch.allclose(obs[0], obs[2])
    obs = env.reset()[0]["policy"]
    assert not torch.allclose(obs[0], obs[1])


def test_each_reset_draws_anew_and_a_seed_repeats():
    env = gaitway.make("cartpole", 4)
    first, second, third = (env.reset(seed)[0]["policy"] for seed in (3, None, 3))
    assert torch.equal(first, third)
    assert not (first == second).any()


def nan_in_env_2(env):
    poisoned = rows(env, 2) & (env.steps == 1) & (env.episode_length_buf == 1)
    return torch.where(poisoned, math.nan, 1.0)


@pytest.mark.parametrize(
    ("place", "named"),
    [
        ("velocity", "physics"),
        ("speed", "physics"),
        ("action", "action"),
        ("sensor", "observations.policy.probe"),
        ("reward", "rewards.probe"),
    ],
)
def test_a_diverged_row_ends_alone(mjcf, place, named, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    probe = Observation(nan_in_env_2 if place == "sensor" else age, history=2)
    env = env_on(
        mjcf(SLIDER),
        4,
        observations={"policy": {"pos": terms.joint_pos, "probe": probe}},
        rewards={"probe": Reward(1.0, nan_in_env_2 if place == "reward" else age)},
    )
    env.robot.write_joints(env.all_rows, pos=0.7)
    action = idle(env)
    if place in ("velocity", "speed"):
        env.robot.write_joints(rows(env, 2), vel=math.nan if place == "velocity" else 1e6)
    if place == "action":
        action[2] = math.nan

    obs, reward, terminated, truncated, extras = env.step(action)
    assert flat(terminated) == flat(extras["diverged"]) == [False, False, True, False]
    assert not truncated.any()
    assert all(value.isfinite().all() for _, value in leaves({"o": obs, "r": reward, "e": extras}))
    assert flat(obs["policy"][:, 0]) == near([0.7, 0.7, 0, 0.7])
    assert f"env 2 diverged on step 1, in {named}," in caplog.text
    assert not env.step(idle(env))[2].any()
    assert env.statistics.pop().endings == {"time_out": 0, "diverged": 1}
    assert not (tmp_path / "MUJOCO_LOG.TXT").exists()


def test_a_start_that_shows_nan_never_reaches_the_learner(mjcf):
    def bad_start(env):
        return torch.where(rows(env, 0) & (env.episode_length_buf == 0), math.nan, 1.0)

    env = env_on(mjcf(SLIDER), observations={"policy": {"x": bad_start}})
    assert flat(env.get_observations()["policy"]) == [0, 1]
    assert flat(env.step(idle(env))[4]["diverged"]) == [True, False]


def test_a_fall_is_counted_once():
    env = Counter(limit=100)
    for step in range(1, 25):
        env.step(FALL * (step == 3))
    assert env.statistics.pop().endings == {"fell": 1, "time_out": 0, "diverged": 0}
    assert env.statistics.pop().episodes == 0


def test_statistics_average_over_episodes(mjcf):
    env = env_on(
        mjcf(SLIDER),
        4,
        rewards={"alive": Reward(50.0, terms.is_alive)},
        terminations={"fell": lambda env: env.action[:, 0] > 50},
        metrics={"age": age},
    )
    fall_on = torch.tensor([1, 1, 1, 5])
    for step in range(1, 6):
        extras = env.step(99.0 * (fall_on == step)[:, None])[4]
    assert extras["episode_return"][3].item() == near(5)
    summary = env.statistics.pop()
    # Returns and lengths are 1, 1, 1 and 5; the mean ages are 1, 1, 1 and 3.
    assert (summary.episodes, summary.mean_length) == (4, 2)
    assert summary.mean_return == summary.rewards["alive"] == near(2)
    assert summary.metrics == {"age": 1.5}


def test_a_manual_reset_drops_the_return(counter):
    counter.step(idle(counter))
    counter.reset()
    counter.step(FALL)
    assert counter.statistics.pop().mean_return == near(1)


def test_interval_events_come_on_time(mjcf):
    times = []
    note = Interval((0.06, 0.06), lambda env, mask: mask[0] and times.append(int(env.steps)))
    env = env_on(mjcf(SLIDER), episode_seconds=0.16, events={"interval": {"note": note}})
    for _ in range(14):
        env.step(idle(env))
    assert times == [3, 6, 11, 14]  # the episode that starts after step 8 starts the wait again


def test_curriculum_and_step_count_are_saved(mjcf):
    class Levels:
        def __init__(self, env):
            self.level = env.buffer("level", dtype=torch.int64, lasting=True)

        def __call__(self, env, ended):
            self.level += torch.tensor([0, 3, 5]) * (env.steps == 1)
            return self.level.clone()

    def build():
        stage = Term(terms.modify_reward_weight, term="alive", stages=((1000, 100.0),))
        rewards = {"alive": Reward(50.0, terms.is_alive)}
        return env_on(mjcf(SLIDER), 3, rewards=rewards, curricula={"stage": stage, "up": Levels})

    env = build()
    rewards = [env.step(idle(env))[1][0].item() for _ in range(1200)]
    assert rewards[998:1002] == near([1, 1, 2, 2])
    resumed = build()
    resumed.load_state_dict(env.state_dict())
    assert flat(resumed.step(idle(env))[1]) == near([2, 2, 2])
    assert flat(resumed.curriculum["up"]) == [0, 3, 5]


def test_a_buffer_cannot_be_replaced_by_mistake():
    env = Counter()
    with pytest.raises(AttributeError, match="count is a buffer"):
        env.count = env.count + 1
    env.episode_length_buf = torch.tensor([4, 0])
    assert flat(env.step(idle(env))[3]) == [True, False]


def test_stepping_under_inference_mode_leaves_the_env_usable():
    env = gaitway.make("velocity", 2, overrides=BUSY)
    with torch.inference_mode():
        rollout(env, 30)
    env.reset()
    weight = torch.ones(1, requires_grad=True)
    obs = env.step(idle(env) * weight)[0]["policy"]
    (obs * weight).sum().backward()
    assert weight.grad.item() == pytest.approx(obs.sum().item())


def test_images_and_discrete_actions():
    class Painter(Counter):
        def set_action_space(self, space):
            super().set_action_space(spaces.Discrete(3))

        def observe(self):
            return {"policy": self.action.to(torch.uint8).view(-1, 1, 1).expand(-1, 2, 2)}

        def terminations(self):
            return {}

    env = Painter()
    assert env.single_observation_space["policy"] == spaces.Box(0, 255, (2, 2), "uint8")
    assert flat(env.step(torch.tensor([2, 1]))[0]["policy"]) == [2] * 4 + [1] * 4
    assert gaitway.check_env(env) == [1, 2, 3, 4, 5, 6, 7, 8, 10]


def test_misuse_is_named():
    env = Counter()
    with pytest.raises(InputError, match=r"action: has shape \(2,\), not \(2, 1\)"):
        env.step(torch.zeros(2))
    with pytest.raises(InputError, match='device "cuda:99" is not available'):
        Counter(device="cuda:99")
    with pytest.raises(InputError, match="num_envs"):
        Counter(0)
    env.close()
    with pytest.raises(RuntimeError, match="closed"):
        env.step(idle(env))


def test_off_the_cpu_a_step_never_looks_at_its_data(monkeypatch):
    """Torch's meta device has shapes and no values, so anything that would wait for a GPU fails."""
    monkeypatch.setattr("gaitway.env.direct.find_device", torch.device)
    env = gaitway.make("cartpole-direct", 3, "meta")
    obs, reward, terminated, _, extras = env.step(torch.zeros(3, 1))
    assert obs["policy"].shape == extras["final_obs"]["policy"].shape == (3, 4)
    assert (reward.device.type, terminated.dtype) == ("meta", torch.bool)
