import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from samples import Counter, flat, near
from test_observations import reflect
from torch import nn

import gaitway
from gaitway import Agent, GaitwayError, InputError
from gaitway.env.tree import leaves
from gaitway.rl import PPO
from gaitway.rl.networks import Normalizer
from gaitway.rl.ppo import advantages_of


class Scripted(Counter):
    """The critic sees `values[age]` and the actor nothing. Episodes have two steps."""

    def __init__(self, values, fails=False, gift=0.0, finite=False):
        super().__init__(1, limit=2, finite=finite)
        self.values, self.fails, self.gift = torch.tensor(values), fails, gift

    def observe(self):
        return {"policy": self.count * 0, "critic": self.values[self.count.long()]}

    def rewards(self):
        return {"one": torch.ones(1) + self.gift * (self.steps == 3)}

    def terminations(self):
        return {"fell": (self.count[:, 0] == 2) & self.fails}


def stored(env, gamma):
    """The rollout of a PPO whose critic is the identity."""
    ppo = PPO(env, Agent(horizon=4, hidden=(), gamma=gamma, lam=1.0, initial_std=0.01))
    nn.init.ones_(ppo.critic.network[0].weight)
    with torch.no_grad():
        return ppo.collect()


@pytest.mark.parametrize(
    ("values", "gamma", "ending", "target"),
    [
        ([100.0, 2.0, 10.0], 0.9, {}, 10.0),
        ([100.0, 2.0, 10.0], 0.9, {"fails": True}, 1.0),
        ([100.0, 2.0, 10.0], 0.9, {"finite": True}, 1.0),
        ([10.0, 20.0, 30.0], 0.5, {}, 16.0),
    ],
)
def test_the_value_target_of_an_episodes_last_step(values, gamma, ending, target):
    returns = stored(Scripted(values, **ending), gamma)["returns"]
    assert flat(returns) == near([1 + gamma * target, target] * 2, 1e-4)


def test_the_next_episode_does_not_reach_back():
    plain, gifted = (stored(Scripted([100.0, 2, 10], gift=g), 0.9)["advantages"] for g in (0, 1000))
    assert flat(gifted - plain) == near([0, 0, 1000, 0], 1e-3)


@given(st.integers(0, 10**6), st.floats(0, 1), st.floats(0, 1))
def test_advantages_are_the_sum_that_defines_them(seed, gamma, lam):
    generator = torch.Generator().manual_seed(seed)
    rewards, values, finals = torch.randn(3, 8, 1, generator=generator)
    ending = torch.randint(6, (8, 1), generator=generator)  # 0 terminates, 1 truncates
    expected = [0.0] * 8
    for start in range(8):
        for step in range(start, 8):
            onward = 0 if ending[step] == 0 else gamma * finals[step]
            expected[start] += (gamma * lam) ** (step - start) * (rewards + onward - values)[
                step
            ].item()
            if ending[step] <= 1:
                break
    found = advantages_of(rewards, values, finals, ending == 0, ending == 1, gamma=gamma, lam=lam)
    assert flat(found) == near(expected, 1e-4)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6))
def test_the_normaliser_matches_one_pass_over_everything(sizes):
    data = torch.randn(sum(sizes), 3, generator=torch.Generator().manual_seed(0)) * 2 + 5
    normalizer = Normalizer(3)
    for batch in data.split(sizes):
        normalizer.update(batch)
    assert flat(normalizer.mean) == near(flat(data.mean(0)), 1e-4)
    assert flat(normalizer.variance) == near(flat(data.var(0, correction=0)), 1e-4)
    assert normalizer.count == len(data)


def test_log_probabilities_match_torchs():
    actor = PPO(gaitway.make("velocity"), Agent(initial_std=0.3)).actor
    mean, action = torch.randn(2, 5, 12, generator=torch.Generator().manual_seed(0))
    exact = torch.distributions.Normal(mean, 0.3).log_prob(action).sum(1)
    constant = 6 * torch.tensor(2 * torch.pi).log()
    assert flat(actor.log_prob(mean, action) - constant) == near(flat(exact), 1e-3)


@pytest.mark.parametrize(("target_kl", "factor"), [(10.0, 1.5), (1e-12, 1 / 1.5), (None, 1)])
def test_a_resumed_learner_adapts_from_the_saved_rate(target_kl, factor):
    agent = Agent(horizon=8, target_kl=target_kl)
    first, second = (PPO(gaitway.make("cartpole-direct", 16), agent) for _ in range(2))
    first.train(10)
    first.actor_optimizer.rate = 2e-5
    first.actor.normalizer.load_state_dict(
        {"mean": torch.full((4,), 5), "variance": torch.full((4,), 4), "count": torch.tensor(1000)}
    )
    second.load_state_dict(first.state_dict())
    for (path, saved), (_, loaded) in zip(
        *map(leaves, (first.state_dict(), second.state_dict())), strict=True
    ):
        assert torch.equal(saved, loaded), path

    policy = second.policy()
    for _ in range(100):
        policy(torch.randn(8, 4))
    assert [flat(x) for x in policy.network.normalizer.buffers()] == [[5] * 4, [4] * 4, [1000]]

    reports = []
    second.train(11, lambda figures: reports.append((second.iteration, figures)))
    ((iteration, figures),) = reports
    assert (iteration, figures["policy/learning_rate"]) == (11, pytest.approx(2e-5 * factor))


def test_the_policy_is_symmetric():
    env = gaitway.make("velocity", 16)
    ppo = PPO(env, Agent(horizon=8))
    ppo.train(2)
    policy, symmetry, obs = ppo.policy(), env.symmetry(), env.get_observations()["policy"]
    mirrored = policy(reflect(symmetry.observations["policy"], obs))
    assert flat(mirrored) == near(flat(reflect(symmetry.action, policy(obs))))
    assert mirrored.abs().max() > 0.05


def test_a_diverging_env_leaves_the_learner_finite():
    class Flaky(Counter):
        def observe(self):
            return {
                "policy": torch.where(self.random.uniform(0, 1, 1) < 0.1, torch.nan, self.count)
            }

    ppo = PPO(Flaky(8), Agent(horizon=8))
    ppo.train(3)
    assert ppo.env.statistics.pop().endings["diverged"] > 10
    assert all(value.isfinite().all() for _, value in leaves(ppo.state_dict()))


def test_an_overflowing_loss_stops_training():
    with pytest.raises(GaitwayError, match="loss is not finite in iteration 1"):
        PPO(Scripted([3e38, -3e38, 3e38]), Agent(horizon=4)).train(1)


def test_the_global_generator_is_left_alone():
    before = torch.get_rng_state()
    PPO(gaitway.make("cartpole", 4), Agent(horizon=4)).train(1)
    assert torch.equal(before, torch.get_rng_state())


def test_what_ppo_cannot_learn_is_refused():
    env = Counter()
    env.single_action_space = spaces.MultiBinary(2)
    with pytest.raises(InputError, match=r"action space is MultiBinary\(2\), and not a Box"):
        PPO(env)
