import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import SLIDER, age, constant, env_on, flat, idle, near

from gaitway import InputError, Observation, Term, make, terms
from gaitway.env import Mirror


def test_history_and_delay_however_often_they_are_read(mjcf):
    policy = {"past": Observation(age, history=3), "late": Observation(age, delay=2)}
    policy["both"] = Observation(age, delay=1, history=2)
    env = env_on(mjcf(SLIDER), observations={"policy": policy})
    for _ in range(5):
        env.step(idle(env))
        env.get_observations()
        env.observe()
    assert flat(env.get_observations()["policy"][0]) == [3, 4, 5, 3, 3, 4]
    obs = env.reset(env_ids=[0])[0]["policy"]
    assert obs.tolist() == [[0] * 6, [3, 4, 5, 3, 3, 4]]
    assert env.step(idle(env))[0]["policy"].tolist() == [[0, 0, 1, 0, 0, 0], [4, 5, 6, 4, 4, 5]]


def test_final_observation_is_a_twins_with_noise_and_history(mjcf):
    policy = {"age": Observation(age, noise=0.3, history=3, delay=1)}
    short, long = (
        env_on(mjcf(SLIDER), episode_seconds=seconds, observations={"policy": policy})
        for seconds in (0.1, 1.0)
    )
    for _ in range(5):
        ended, twin = short.step(idle(short)), long.step(idle(long))
    assert ended[3].all()
    assert torch.equal(ended[4]["final_obs"]["policy"], twin[0]["policy"])


def test_reading_changes_no_later_noise(mjcf):
    policy = {"age": Observation(age, noise=0.3, bias=0.1, history=3, delay=2)}
    read, unread = (env_on(mjcf(SLIDER), observations={"policy": policy}) for _ in range(2))
    for _ in range(10):
        read.get_observations(), read.observe()
        assert torch.equal(read.step(idle(read))[0]["policy"], unread.step(idle(read))[0]["policy"])


def test_groups_do_not_share_noise(mjcf):
    groups = {
        "policy": {"pos": Observation(terms.joint_pos, bias=(0.1, 0.1))},
        "critic": {"pos": Observation(terms.joint_pos, noise=(0.5, 0.5))},
        "clean": {"pos": terms.joint_pos},
    }
    env = env_on(mjcf(SLIDER), 1, {"default_pos": 1.0}, observations=groups)
    for obs in env.step(idle(env))[0], env.reset()[0]:
        assert [group.item() for group in obs.values()] == near([1.1, 1.5, 1.0])
    assert env.robot.joint_pos().item() == 1


def test_noise_then_clip_then_scale(mjcf):
    policy = {
        "both": Observation(constant, value=3, noise=(1, 1), clip=3.5, scale=2),
        "range": Observation(constant, value=-3, clip=(0, 1)),
        "plain": Observation(constant, value=9),
    }
    env = env_on(mjcf(SLIDER), 1, observations={"policy": policy})
    assert flat(env.get_observations()["policy"]) == [7, 0, 9]


def test_noise_is_drawn_each_step_and_bias_each_episode(mjcf):
    policy = {
        name: Observation(constant, value=0, **{name: 0.3})
        for name in ("noise", "noise_std", "bias")
    }
    env = env_on(mjcf(SLIDER), 4000, observations={"policy": policy, "critic": policy})
    first, second = env.step(idle(env))[0], env.step(idle(env))[0]["policy"]
    assert flat(second.std(0)) == near([0.3 / 3**0.5, 0.3, 0.3 / 3**0.5], 0.01)
    assert flat((first["policy"] == second).all(0)) == [False, False, True]
    assert not (first["policy"] == first["critic"]).any()
    assert not (env.reset()[0]["policy"] == second).any()


def reflect(mirror, x):
    return x[..., list(mirror.source)] * torch.tensor(mirror.sign) + torch.tensor(mirror.offset)


@pytest.mark.parametrize("robot", ["own", "barkour"])
def test_the_declared_symmetry_is_that_of_the_physics(robot, menagerie):
    """A robot given mirrored actions, half a stride later, must show mirrored observations."""
    overrides = {
        "events.reset.joints": None,
        "rewards.smooth": None,
    }
    overrides["physics.integrator"] = (
        "implicitfast"  # discrete's contacts are only nearly symmetric
    )
    overrides["actions.legs.scale"] = {".*left.*": 0.15}
    overrides["observations.policy.joint_pos"] = {"scale": 2, "history": 2}
    if robot == "barkour":
        overrides["robot.file"] = menagerie / "google_barkour_vb" / "barkour_vb_mjx.xml"
    env = make("velocity", 2, overrides=overrides)
    symmetry, command, clock = env.symmetry(), env.command("velocity"), env.command("gait")
    command.value[:] = torch.tensor([[0.5, 0.2, 0.7], [0.5, -0.2, -0.7]])
    clock._count[1] = clock.period // 2
    clock.value[1] *= -1
    generator = torch.Generator().manual_seed(0)
    for _ in range(5):
        action = torch.randn(12, generator=generator)
        obs, reward, *_ = env.step(torch.stack([action, reflect(symmetry.action, action)]))
    tolerance = 1e-3 if robot == "own" else 0.3  # the real robot is only nearly symmetric
    for name, mirror in symmetry.observations.items():
        assert flat(reflect(mirror, obs[name][0])) == near(flat(obs[name][1]), tolerance)
    assert reward[0].item() == near(reward[1].item(), tolerance / 100)
    assert obs["policy"][0, symmetry.side] > 0 > obs["policy"][1, symmetry.side]


def test_a_term_without_a_mirror_image_is_named():
    env = make("velocity", overrides={"observations.policy.age": Term(age)})
    with pytest.raises(InputError, match=r"observations\.policy\.age: has no mirror image"):
        env.symmetry()
    env = make("velocity", overrides={"observations.policy.age": Observation(age, mirror=(-1,))})
    assert env.symmetry().observations["policy"].sign[-1] == -1


@given(st.lists(st.floats(0.1, 5), min_size=9, max_size=9))
def test_a_scaled_mirror_commutes_with_the_scaling(numbers):
    scale, shift, x = torch.tensor(numbers).view(3, 3)
    mirror = Mirror.of((-1, 1, -1), (2, 1, 0))
    scaled = mirror.scaled(flat(scale), flat(shift))
    expected = scale * reflect(mirror, x) + shift
    assert flat(reflect(scaled, scale * x + shift)) == near(flat(expected), 1e-3)
