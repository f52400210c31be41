"""Every learner's CNN."""

import numpy as np
import pytest
import torch
import yaml
from gymnasium import spaces
from probes import LEARNERS, tiny
from samples import flat, near
from stores import live_action
from tensordict import TensorDict
from torch import nn

import gaitway
from gaitway import DirectEnv, InputError, runs, terms
from gaitway.config import Grpo, Sac
from gaitway.env import Mirror, Symmetry
from gaitway.env.tree import leaves
from gaitway.rl import LIBRARIES, make_trainer
from gaitway.rl.networks import Encoder
from gaitway.rl.pixels import layout_of
from gaitway.rows import put
from gaitway.runs.exporting import readings_of

CNN = ((4, 4, 2), (3, 2, 1))
WITH_CNN = [
    (library, algo)
    for library, algo in LEARNERS
    if algo in ("ppo", "grpo", "sac") and (library, algo) != ("rl_games", "sac")
]


class Spot(DirectEnv):
    """Shows a lit column, and rewards the action that says where it is.

    With `beside`, there are a depth image of another size and a vector too. The critic has the
    `state`, the same as the policy (`pixels`), or no group.
    """

    def __init__(self, num_envs, device="cpu", seed=0, *, beside=False, critic: str = ""):
        space = spaces.Box(-1, 1, (1,))
        super().__init__(
            num_envs, device, seed, control_dt=0.1, episode_seconds=0.3, action_space=space
        )
        self.beside, self.critic = beside, critic
        self.where, self.error = self.buffer("where", 1), self.buffer("error")

    def start(self, mask):
        put(self.where, mask, self.random.uniform(0, 10, 1).floor())

    def advance(self, action):
        self.error[:] = (action - (self.where - 4.5) / 6).abs()[:, 0]

    def prepare(self):
        self.start(self.all_rows)

    def observe(self):
        lit = (torch.arange(10) == self.where).view(-1, 1, 10, 1)
        seen = (lit * torch.tensor([255, 100])).expand(-1, 8, -1, -1).byte()
        if self.beside:
            depth = lit[:, :, :9].expand(-1, 9, -1, -1) * 0.5
            seen = {"speed": self.action * 9 + 20, "colour": seen, "depth": depth}
        critic = {"state": {"critic": self.where}, "pixels": {"critic": seen}, "": {}}
        return {"policy": seen} | critic[self.critic]

    def rewards(self):
        return {"error": -self.error}


def learner(env, library, algo="ppo", **settings):
    agent = tiny(**{"cnn": CNN, "learning_rate": 0.01, "grpo": Grpo(group_size=2)} | settings)
    return make_trainer(env, agent, library=library, algo=algo)


@torch.no_grad()
def own_action(library, trainer):
    """The likeliest action on the env's present state, by the library's own way of acting."""
    env = trainer.env
    seen = trainer.frame.for_actor(env.get_observations())[0]
    if library == "rsl_rl":
        obs = TensorDict(trainer.view.get_observations(), batch_size=[env.num_envs])
        return trainer.runner.get_inference_policy()(obs)
    if library == "sb3":
        obs = trainer.vec_env.normalize_obs(trainer.adapter.reset())
        return torch.tensor(trainer.model.predict(obs, deterministic=True)[0])
    if library == "rl_games":
        seen = trainer.view.get_observations()["policy"]
    elif isinstance(getattr(trainer, "actor", None), nn.Module):
        return trainer.actor(seen)
    return live_action(library, trainer, seen, {})


@pytest.mark.parametrize(
    ("shape", "dtype", "taken"),
    [
        ((16, 64, 18), np.uint8, (16, 64, 18)),
        ((3, 16, 20), np.uint8, (16, 20, 3)),
        ((12, 32, 32), np.float32, (32, 32, 12)),
        ((4, 16, 20, 3), np.uint8, (16, 20, 12)),
        ((16, 20), np.uint8, (16, 20, 1)),
        ((16, 20), np.float32, None),
        ((4, 5, 3), np.uint8, None),
    ],
)
def test_what_counts_as_an_image(shape, dtype, taken):
    layout = layout_of(spaces.Box(0, 255, shape, dtype), "policy", CNN)
    assert [image.shape for image in getattr(layout, "images", [])] == [taken] * bool(taken)


def test_the_encoder_convolves_each_image_as_it_was_given():
    group = {
        "a": torch.tensor([[7.0]]),
        "first": torch.rand(1, 2, 8, 10),
        "last": torch.randint(256, (1, 8, 10, 2), dtype=torch.uint8),
    }
    encoder = Encoder(layout := layout_of(gaitway.env.tree.space_of(group), "", CNN), "tanh")
    pictures = group["first"], group["last"].permute(0, 3, 1, 2) / 255
    expected = [
        flat(cnn(x).permute(0, 2, 3, 1)) for cnn, x in zip(encoder.cnns, pictures, strict=True)
    ]
    assert layout.features == 2 * (2 * 3 * 3) + 1
    assert flat(encoder(layout(group))) == near([*expected[0], *expected[1], 7])


def test_floats_from_0_to_255_are_scaled_as_bytes_are_and_others_are_not():
    for high, expected in (255, 0.2), (np.inf, 51):
        layout = layout_of(spaces.Box(0, high, (8, 8, 1)), "policy", CNN)
        assert flat(layout.pictures(layout(torch.full((1, 8, 8, 1), 51.0)))[0]) == near(
            [expected] * 64
        )


def test_our_rollout_keeps_images_as_bytes():
    with torch.no_grad():
        assert learner(Spot(2), "gaitway").collect()["actor_input"].dtype == torch.uint8


@pytest.mark.parametrize(("library", "algo"), WITH_CNN)
@pytest.mark.parametrize(("beside", "critic"), [(False, ""), (True, "state"), (True, "pixels")])
def test_a_cnn_is_trained_resumed_and_frozen_exactly(library, algo, beside, critic):
    beside &= library != "rl_games"
    first, second = (learner(Spot(4, beside=beside, critic=critic), library, algo) for _ in "ab")
    untrained = [x.weight for x in first.policy().modules() if isinstance(x, nn.Conv2d)]
    first.train(1)
    second.load_state_dict(first.state_dict())
    second.env.load_state_dict(first.env.state_dict())
    for trainer in first, second:
        trainer.train(3)
    saved, resumed = (dict(leaves(trainer.state_dict())) for trainer in (first, second))
    same = {"rtol": 0, "atol": 0, "equal_nan": True}
    assert [x for x in saved if not torch.allclose(saved[x], resumed[x], **same)] == []

    policy = first.policy()
    trained = [x.weight for x in policy.modules() if isinstance(x, nn.Conv2d)]
    assert trained[0].shape == (4, 2, 4, 4)
    assert not any(map(torch.equal, trained, untrained))
    action = policy(first.env.get_observations()["policy"]).clamp(-1, 1)
    assert flat(action) == near(flat(own_action(library, first).clamp(-1, 1)))


@pytest.mark.parametrize("library", list(LIBRARIES))
def test_a_cnn_learns_where_a_spot_is(library):
    settings = {"hidden": (16,), "epochs": 4, "minibatches": 2, "gamma": 0.0, "initial_std": 0.3}
    trainer = learner(Spot(32), library, target_kl=None, **settings)
    trainer.train(20)
    env = Spot(200, seed=1)
    _, reward, *_ = env.step(trainer.policy()(env.get_observations()["policy"]))
    assert reward.mean() > -0.2  # blind, it is -0.42 at best


@pytest.mark.parametrize(
    ("library", "memory", "more"),
    [
        ("gaitway", "gru", {"joint_vel": terms.joint_vel}),
        ("rsl_rl", None, {}),
        ("rl_games", "lstm", {"depth": terms.camera_depth}),
        ("sb3", None, {"joint_vel": terms.joint_vel}),
        ("skrl", None, {}),
        ("torchrl", "lstm", {}),
    ],
)
def test_the_exported_controller_matches_the_policy(exported, library, memory, more):
    overrides = {"observations.policy": more, "sensors.camera.width": 32}
    env = gaitway.make("cartpole-camera", 3, overrides=overrides)
    trainer = learner(env, library, memory=memory)
    trainer.train(2)
    policy = trainer.policy()
    controller, obs = exported(env, policy), env.reset()[0]
    state, own_state = controller.initial_state(3), torch.zeros(3, policy.state_size)
    for _ in range(3):
        outputs = controller(readings_of(env), state)
        action, own_state = policy.step(obs["policy"], own_state)
        assert flat(outputs["action"]) == near(flat(action.clamp(-1, 1)))
        obs, state = env.step(action)[0], outputs["next_state"]


class Large(Spot):
    def observe(self):
        return {"policy": torch.zeros(self.num_envs, 100, 100, 1)}


class Mirrored(Spot):
    def symmetry(self):
        return Symmetry({"policy": Mirror.of([1] * 160)}, Mirror.of([-1]), 0)


@pytest.mark.parametrize(
    ("library", "algo", "env", "settings", "message"),
    [
        ("rsl_rl", "ppo", Spot, {"memory": "gru"}, "no model with both a CNN and a memory"),
        ("rl_games", "sac", Spot, {}, "RL Games' SAC has no CNN"),
        ("rl_games", "ppo", lambda rows: Spot(rows, beside=True), {}, "nothing beside them"),
        ("gaitway", "ppo", Mirrored, {}, "cannot mirror images. Set agent.symmetry=false"),
        ("gaitway", "ppo", Spot, {"cnn": ((4, 4, 4), (4, 3, 1))}, "layer 2 .* only 2 x 2 pixels"),
        ("gaitway", "ppo", Spot, {"cnn": ((4, 0, 1),)}, "cnn: .* from 1 to 1024"),
        ("gaitway", "ppo", Large, {"cnn": ((1024, 1, 1),)}, "layer 1 makes 10240000 numbers"),
        ("gaitway", "ppo", Spot, {"horizon": 10**8}, r"agent\.num_envs: .* GiB"),
        ("sb3", "sac", Spot, {"sac": Sac(buffer_size=10**9)}, r"agent\.sac\.buffer_size: .* GiB"),
    ],
)
def test_what_cannot_take_images_is_refused_by_name(library, algo, env, settings, message):
    with pytest.raises(InputError, match=message):
        learner(env(2), library, algo, **settings)


def test_a_run_saved_without_a_cnn_setting_stays_flattened(tmp_path):
    settings = {"cnn": [], "iterations": 1, "num_envs": 2, "horizon": 4, "hidden": [4]}
    config = runs.RunConfig.of("cartpole-camera-direct").changed({"agent": settings})
    run = runs.train(config, tmp_path / "run")
    saved, checkpoint = yaml.safe_load(run.config_file.read_text()), run.load_checkpoint()
    del saved["agent"]["cnn"], checkpoint["settings"]["agent.cnn"]
    run.config_file.write_text(yaml.safe_dump(saved, sort_keys=False))
    torch.save(checkpoint, run.checkpoint_file)
    runs.resume(run, 2)
    assert run.load_checkpoint()["learner"]["actor"]["network.0.weight"].shape == (4, 16 * 64 * 9)
