"""Stable-Baselines3's own code on the adapter."""

import copy
import csv

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from probes import UNBOUNDED, Careless, Falling
from samples import Counter, flat, near
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecCheckNan, VecFrameStack, VecMonitor, VecNormalize
from torch import nn

import gaitway
from gaitway import DirectEnv, InputError
from gaitway.rl.sb3 import (
    AsymmetricPolicy,
    EpisodeStatisticsCallback,
    Sb3VecEnvWrapper,
    process_sb3_cfg,
)

STILL = np.zeros((2, 1), np.float32)


class Camera(DirectEnv):
    """Sees and draws `value` plus its age, in the first channel of an image."""

    render_mode = "rgb_array"

    def __init__(self, space, value, in_dict=False):
        action = spaces.Box(-1, 1, (1,))
        super().__init__(2, "cpu", 0, control_dt=1, episode_seconds=2, action_space=action)
        self.image = torch.from_numpy(np.zeros((2, *space.shape), space.dtype))
        self.value, self.in_dict = value, in_dict
        group = spaces.Dict({"camera": space, "age": UNBOUNDED}) if in_dict else space
        self.single_observation_space = spaces.Dict({"policy": group})

    def start(self, mask):
        pass

    def advance(self, action):
        pass

    def observe(self):
        image, age = self.image.clone(), self.episode_length_buf.float()[:, None]
        image[..., 0] = (self.value + age / 4)[..., None].to(image.dtype)
        return {"policy": {"camera": image, "age": age} if self.in_dict else image}

    def rewards(self):
        return {}

    def render(self):
        return torch.arange(2, dtype=torch.uint8).view(2, 1, 1, 1).expand(2, 4, 5, 3)


@pytest.mark.parametrize("fast", [True, False])
def test_the_infos_of_a_time_out_a_fall_and_neither(fast):
    adapter = Sb3VecEnvWrapper(Counter(3, limit=2), fast_variant=fast)
    adapter.reset()
    falls = np.float32([[0], [0], [99]])
    adapter.step(np.float32([[0], [99], [0]]))
    obs, rewards, dones, (timed_out, going, fell) = adapter.step(falls)
    assert (obs.dtype, rewards.dtype, dones.dtype) == (np.float32, np.float32, bool)
    assert (flat(obs), flat(dones)) == ([0, 1, 0], [True, False, True])
    for info, is_time_out in (timed_out, True), (fell, False):
        assert (info["TimeLimit.truncated"], flat(info["terminal_observation"])) == (
            is_time_out,
            [2],
        )
        assert info["episode"] == {"r": 3, "l": 2}
        figures = {"reward/count": 3, "ending/fell": not is_time_out}
        assert info["episode_terms"].items() >= figures.items()
    full = {
        "TimeLimit.truncated": False,
        "diverged": False,
        "episode_return": 1,
        "episode_length": 1,
    }
    assert going == ({} if fast else full)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=12))
def test_infos_are_never_shared_between_rows_or_steps(moves):
    adapter, kept = Sb3VecEnvWrapper(Careless(range(99))), []
    for step, (writes, keeps) in enumerate(moves):
        infos = adapter.step(STILL)[3]
        assert infos == [{}, {}]
        assert infos[0] is not infos[1]
        if writes:
            infos[1]["step"] = step
        if keeps:
            kept.append((infos[1], dict(infos[1])))
    assert all(info == then for info, then in kept)


@pytest.mark.parametrize("keeps", [True, False])
def test_infos_of_many_rows_take_a_late_write(keeps):
    adapter, kept = Sb3VecEnvWrapper(Careless(range(99), num_envs=200)), []
    for step in range(9):
        infos = adapter.step(np.zeros((200, 1)))[3]
        assert not any(infos)
        if step == 5:
            infos[77]["step"] = step
        elif keeps:
            kept.append(infos[77])
    assert not any(kept)


def test_evaluation_and_the_usual_wrappers_work(recwarn):
    env = VecMonitor(VecCheckNan(VecFrameStack(Sb3VecEnvWrapper(Counter(3)), 2)))
    model = PPO("MlpPolicy", VecNormalize(env), n_steps=10, batch_size=30, device="cpu").learn(30)
    assert [(e["r"], e["l"]) for e in model.ep_info_buffer] == [(15, 5)] * 6
    assert model.env.obs_rms.mean[1] == near(20 / 11, 1e-3)
    recwarn.clear()
    assert evaluate_policy(model, VecFrameStack(Sb3VecEnvWrapper(Counter(3)), 2), 6) == (15, 0)
    assert not recwarn


def test_a_seeded_model_repeats():
    def observations():
        env = Sb3VecEnvWrapper(gaitway.make("cartpole", 4, seed=next(seeds)))
        model = PPO("MlpPolicy", env, n_steps=4, batch_size=16, seed=3, device="cpu").learn(16)
        return flat(model.rollout_buffer.observations)

    seeds = iter([1, 2])
    assert observations() == observations()


def test_every_episode_counts_once_in_its_log(tmp_path):
    model = PPO(
        "MlpPolicy",
        VecMonitor(Sb3VecEnvWrapper(Falling())),
        n_steps=24,
        batch_size=96,
        device="cpu",
    )
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(96, EpisodeStatisticsCallback()).logger.close()
    (row,) = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    tags = "rollout/ep_rew_mean", "reward/one", "metric/height", "ending/fell"
    assert [float(row[tag]) for tag in tags] == [2, 2, 8, 1]


def test_the_asymmetric_actor_does_not_see_the_critic_group(tmp_path):
    adapter = Sb3VecEnvWrapper(gaitway.make("velocity", 4), groups=("policy", "critic"))
    PPO(AsymmetricPolicy, adapter, n_steps=4, batch_size=16, device="cpu").learn(16).save(
        tmp_path / "a"
    )
    policy = PPO.load(tmp_path / "a", device="cpu").policy
    obs = policy.obs_to_tensor(adapter.reset())[0]
    (action, value, _), (same, other, _) = (
        policy(seen, deterministic=True) for seen in (obs, obs | {"critic": obs["critic"] + 1})
    )
    assert torch.equal(action, same)
    assert not torch.equal(value, other)
    with pytest.raises(InputError, match=r'there is no "critc"\. Did you mean "critic"'):
        Sb3VecEnvWrapper(Counter(), groups=("critc",))


@pytest.mark.parametrize("in_dict", [False, True])
@pytest.mark.parametrize(
    ("given", "value", "taken", "pixel"),
    [
        (
            spaces.Box(0, 255, (36, 36, 3), np.uint8),
            200,
            spaces.Box(0, 255, (36, 36, 3), np.uint8),
            200,
        ),
        (spaces.Box(0, 255, (36, 36, 3)), 200.1, spaces.Box(0, 255, (36, 36, 3), np.uint8), 201),
        (spaces.Box(-1, 1, (36, 36, 3)), 0.25, spaces.Box(-1, 1, (3, 36, 36)), 0.75),
        (spaces.Box(0, 1, (1, 36, 36)), 0.25, spaces.Box(0, 1, (1, 36, 36)), 0.75),
    ],
)
def test_images_come_as_its_networks_take_them(given, value, taken, pixel, in_dict):
    env = Camera(given, value, in_dict)
    before, adapter = copy.deepcopy(env.single_observation_space), Sb3VecEnvWrapper(env)
    adapter.step(STILL)
    final, space = adapter.step(STILL)[3][0]["terminal_observation"], adapter.observation_space
    final, space = (final["camera"], space["camera"]) if in_dict else (final, space)
    assert (space, final.shape, final.dtype, final.max()) == (
        taken,
        taken.shape,
        taken.dtype,
        pixel,
    )
    assert env.single_observation_space == before
    layers = {"normalize_images": taken.dtype == np.uint8}
    policy = "MultiInputPolicy" if in_dict else "CnnPolicy"
    model = PPO(policy, adapter, n_steps=2, batch_size=4, n_epochs=1, policy_kwargs=layers)
    assert "NatureCNN" in str(model.learn(4).policy)


@pytest.mark.parametrize("high", [10, np.inf])
def test_an_image_of_another_range_is_refused(high):
    with pytest.raises(InputError, match=r"observations\.policy\.camera: an image must range"):
        Sb3VecEnvWrapper(Camera(spaces.Box(0, high, (8, 8, 3)), 1, in_dict=True))


def test_a_declared_space_must_fit():
    env = Camera(spaces.Box(0, 1, (8, 8, 3)), 1)
    assert env.single_observation_space["policy"].high.max() == 1
    with pytest.raises(InputError, match="single_observation_space: is Dict"):
        Camera(spaces.Box(0, 1, (8, 8, 3), np.float64), 1)


def test_attributes_methods_and_pictures():
    env = Counter(3)
    adapter = Sb3VecEnvWrapper(env)
    adapter.set_attr("count", 3, indices=[0, 2])
    adapter.set_attr("note", "a")
    assert [flat(row) for row in adapter.get_attr("count")] == [[3], [0], [3]]
    assert (adapter.get_attr("note", 1), adapter.has_attr("absent")) == (["a"], False)
    with pytest.raises(InputError, match='share the attribute "note"'):
        adapter.set_attr("note", "b", indices=0)
    adapter.step(np.zeros((3, 1)))
    ((obs, _),) = adapter.env_method("reset", indices=[2])
    assert (flat(obs), flat(env.count)) == ([0], [4, 1, 0])
    episodes = [adapter.step(np.zeros((3, 1)))[3][2].get("episode") for _ in range(5)]
    assert (episodes[4]["r"], episodes[4]["l"]) == (15, 5)  # nothing from before the reset
    assert [flat(row) for row in adapter.env_method("tensor", [4, 5, 6])] == [[4], [5], [6]]
    assert adapter.get_images() == [None] * 3
    adapter = Sb3VecEnvWrapper(Camera(spaces.Box(0, 1, (8, 8, 3)), 0))
    assert [(image.shape, image.max()) for image in adapter.get_images()] == [
        ((4, 5, 3), i) for i in (0, 1)
    ]
    assert adapter.render().shape == (8, 5, 3)


def test_a_learner_that_scales_to_the_bounds_must_be_given_some():
    def learn(**bounds):
        adapter = Sb3VecEnvWrapper(env, **bounds)
        SAC("MlpPolicy", adapter, buffer_size=99, seed=0, device="cpu").learn(40)

    env = Careless(actions=UNBOUNDED)
    with pytest.raises(InputError, match="action_bounds="):
        learn()
    assert env.actions == []
    learn(action_bounds=(2, 3))
    assert 2 <= torch.cat(env.actions).min() < torch.cat(env.actions).max() <= 3


def test_each_schedule_keeps_its_own_value():
    cfg = {"learning_rate": "lin_3e-4", "clip_range": "lin_0.2", "clip_range_vf": "1e-1"}
    cfg |= {"n_steps": 16, "n_minibatches": 4, "policy_kwargs": {"activation_fn": "nn.ELU"}}
    before, processed = copy.deepcopy(cfg), process_sb3_cfg(cfg, 8)
    values = [processed[key](remaining) for key in list(cfg)[:3] for remaining in (1, 0.5)]
    assert values == pytest.approx([3e-4, 1.5e-4, 0.2, 0.1, 0.1, 0.1])
    assert (processed["batch_size"], processed["policy_kwargs"]) == (32, {"activation_fn": nn.ELU})
    assert cfg == before
    assert PPO("MlpPolicy", Sb3VecEnvWrapper(Counter(8)), **processed).learn(1).num_timesteps == 128
    assert process_sb3_cfg({"clip_range_vf": -1}, 1) == {"clip_range_vf": None}


def test_the_zoos_text_is_parsed():
    text = """dict(log_std_init=-2, ortho_init=False, activation_fn=nn.ReLU,
                   net_arch=dict(pi=[256, 64], vf=(8,)), optimizer_class=th.optim.AdamW,
                   optimizer_kwargs={"eps": 1e-5})"""
    assert process_sb3_cfg({"policy_kwargs": text}, 1)["policy_kwargs"] == {
        "log_std_init": -2,
        "ortho_init": False,
        "activation_fn": nn.ReLU,
        "net_arch": {"pi": [256, 64], "vf": (8,)},
        "optimizer_class": torch.optim.AdamW,
        "optimizer_kwargs": {"eps": 1e-5},
    }


@pytest.mark.parametrize(
    ("cfg", "message"),
    [
        ({"policy_kwargs": "dict(a=open('made', 'w'))"}, r"policy_kwargs: open\(.* is code"),
        ({"policy_kwargs": "dict(a=nn.functional)"}, "nn.functional is not a layer"),
        ({"policy_kwargs": "dict(**x)"}, "is code"),
        ({"policy_kwargs": "dict(a=1"}, "cannot be read"),
        ({"policy_kwargs": "[" * 5000}, "cannot be read"),
        ({"policy_kwargs": "[1]"}, "expected dict"),
        ({"policy_kwargs": {"activation_fn": "nn.Elu"}}, r"policy_kwargs\.activation_fn: nn\.Elu"),
        ({"learning_rate": "exp_0.1"}, 'learning_rate: expected a number from 0, or "lin_"'),
        ({"n_minibatches": 0}, "n_minibatches: must be from 1"),
        ({"n_minibatches": 2, "batch_size": 64}, "makes batch_size 1024, not 64"),
    ],
)
def test_what_a_config_cannot_mean_is_refused(cfg, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        process_sb3_cfg(cfg, 1)
    assert not list(tmp_path.iterdir())


def test_the_asymmetric_actor_has_its_features_extractor():
    class Watched(Camera):
        def observe(self):
            return super().observe() | {"critic": self.episode_length_buf.float()[:, None]}

        def _open(self):
            self.single_observation_space["critic"] = UNBOUNDED
            super()._open()

    env = Watched(spaces.Box(0, 255, (36, 36, 3), np.uint8), 9)
    adapter = Sb3VecEnvWrapper(env, groups=("policy", "critic"))
    policy = PPO(AsymmetricPolicy, adapter, n_steps=2, batch_size=4, n_epochs=1).learn(4).policy
    assert policy.mlp_extractor.policy_net[0].in_features == 256  # NatureCNN's
    assert all(parameter.grad is not None for parameter in policy.parameters())
