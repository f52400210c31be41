"""The update, whose derivatives are written by hand, against autograd and torch's own Adam."""

import copy
import threading

import numpy as np
import pytest
import torch
from gymnasium import spaces
from replay import as_on_a_gpu
from samples import Counter, flat, near
from torch import nn
from torch.distributions import Categorical, Normal

import gaitway
from gaitway import Agent, InputError, runs
from gaitway.env.devices import torch_threads
from gaitway.env.tree import leaves
from gaitway.rl import GRPO, PPO, make_trainer
from gaitway.rl.adam import FlatAdam
from gaitway.rl.kfac import Kfac


def random_columns(learner, rows, steps=None):
    shape = (rows,) if steps is None else (rows, steps)
    actor, choices = learner.actor, learner.frame.actions.choices
    columns = {name: torch.randn(shape) for name in ("advantages", "reference_log_probs")}
    columns["reference_log_probs"] *= 3  # some beyond where the KL's cost goes on straight
    columns["returns"] = torch.randn(*shape, 1)
    for role, layout in ("actor", learner.frame.policy), ("critic", learner.frame.critic):
        columns[f"{role}_input"] = torch.randn(*shape, layout.width)
        if steps:
            columns[f"{role}_state"] = torch.randn(rows, actor.state_size)
    if steps:
        columns |= {"ended": torch.rand(shape) < 0.2, "mask": torch.rand(shape) < 0.7}
    columns["actions"] = (
        torch.stack([torch.randint(count, shape) for count in choices], -1)
        if choices
        else torch.randn(*shape, learner.frame.actions.width)
    )
    columns["log_probs"] = policy_of(actor, columns)[0].detach() + 0.3 * torch.randn(shape)
    return columns


def policy_of(actor, columns):
    """Log-probabilities and entropies by torch.distributions, less a Gaussian's constants."""
    output = actor.replay(columns["actor_input"], columns.get("actor_state"), columns.get("ended"))
    if hasattr(actor, "choices"):
        each = [Categorical(logits=part) for part in output.split(actor.choices, -1)]
        log_prob = sum(x.log_prob(columns["actions"][..., i]) for i, x in enumerate(each))
        return log_prob, sum(x.entropy() for x in each)
    normal, constant = Normal(output, actor.log_std.exp()), np.log(2 * np.pi) / 2
    log_prob = (normal.log_prob(columns["actions"]) + constant).sum(-1)
    return log_prob, (normal.entropy() - constant - 0.5).sum(-1)


def textbook_losses(learner, columns):
    agent, advantages = learner.agent, columns["advantages"]
    log_prob, entropy = policy_of(learner.actor, columns)
    ratio = (log_prob - columns["log_probs"]).exp()
    gain = torch.minimum(
        ratio * advantages, ratio.clamp(1 - agent.clip, 1 + agent.clip) * advantages
    )
    gap = columns["reference_log_probs"] - log_prob
    kl = torch.where(gap < 5, gap.clamp(max=5).exp(), np.exp(5) * (gap - 4)) - gap - 1
    losses = agent.grpo.kl * kl - gain - agent.entropy * entropy
    values = learner.critic.replay(
        columns["critic_input"], columns.get("critic_state"), columns.get("ended")
    )
    policy_loss = losses[columns["mask"]].mean() if "mask" in columns else losses.mean()
    return policy_loss, nn.functional.mse_loss(values, columns["returns"])


class Pictured(Counter):
    def observe(self):
        return {"policy": {"image": torch.zeros(self.num_envs, 10, 10, 2), "count": self.count}}


@pytest.mark.parametrize(
    ("kind", "actions", "rows", "settings"),
    [
        (Counter, spaces.Box(-1, 1, (3,)), 50, {"activation": "silu"}),
        (Counter, spaces.Box(-1, 1, (3,)), 4500, {"activation": "elu"}),  # in three parts
        (Counter, spaces.MultiDiscrete([2, 4]), 50, {"activation": "relu"}),
        (Counter, spaces.Discrete(3), 50, {"hidden": ()}),
        (Counter, spaces.Box(-1, 1, (2,)), 9, {"activation": "tanh", "memory": "lstm"}),
        (Pictured, spaces.Box(-1, 1, (2,)), 2100, {"cnn": ((3, 4, 3),)}),
    ],
)
def test_gradients_and_losses_are_autograds(kind, actions, rows, settings):
    torch.manual_seed(0)
    env = kind(4)
    env.single_action_space = actions
    common = {"hidden": (7, 5), "entropy": 0.3, "initial_std": 0.7, "max_grad_norm": 1e9}
    agent = Agent(**common | settings, grpo=gaitway.config.agent.Grpo(kl=0.02))
    learner = PPO(env, agent)
    for network in learner.actor, learner.critic:
        nn.init.normal_(network.layers[-1].weight, std=0.5)
    columns = random_columns(learner, rows, 6 if agent.memory else None)
    losses = textbook_losses(learner, columns)
    for fit, network, loss in zip(
        learner.fits, (learner.actor, learner.critic), losses, strict=True
    ):
        expected = torch.cat([x.flatten() for x in torch.autograd.grad(loss, network.parameters())])
        own = {k: x for k, x in columns.items() if k != "mask" or fit.role == "actor"}
        figures = fit.epochs(own, torch.randperm(rows)[None], 1, torch.tensor(1.0))
        assert figures[0].item() == pytest.approx(loss.item(), rel=1e-4)
        assert expected.abs().max() > 0.01
        # After one step, Adam's mean is a tenth of the gradient.
        assert flat(10 * fit.optimizer.state_dict()["mean"]) == near(flat(expected), 1e-4)


def descend(optimizer, module, loss):
    for parameter, gradient in zip(
        module.parameters(), torch.autograd.grad(loss, module.parameters()), strict=True
    ):
        optimizer.gradients[parameter].copy_(4 * gradient)
    optimizer.step(torch.tensor(0.25))


def test_adam_matches_torchs():
    torch.manual_seed(0)
    ours, x = nn.Linear(3, 2), torch.randn(5, 3)
    theirs = copy.deepcopy(ours)
    flat_adam = FlatAdam(ours.parameters(), 0.05, 0.7)
    adam = torch.optim.Adam(theirs.parameters(), 0.05)
    for _ in range(30):
        descend(flat_adam, ours, ours(x).square().mean())
        adam.zero_grad()
        theirs(x).square().mean().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.7)
        adam.step()
    assert flat(ours.weight) == near(flat(theirs.weight))


def test_a_kfac_step_solves_the_kronecker_products_system():
    torch.manual_seed(0)
    layer, inputs = nn.Linear(3, 2), torch.randn(40, 3) @ torch.randn(3, 3)
    slopes = torch.randn(40, 2) @ torch.randn(2, 2)

    def weights():
        return np.c_[layer.weight.detach().numpy(), layer.bias.detach().numpy()].ravel()

    def damped(rows):
        products = rows.T @ rows
        return products / np.diag(products).mean() + 0.5 * np.eye(len(products))

    kfac, before = Kfac(layer.parameters(), [layer], 0.1, 1.0), weights()
    kfac.survey([(inputs, slopes)])
    descend(kfac, layer, (layer(inputs) * slopes).sum())
    given = np.c_[inputs.numpy(), np.ones(40)]
    curvature = np.kron(damped(slopes.numpy()), damped(given))
    direction = np.linalg.solve(curvature, (slopes.numpy().T @ given).ravel())
    expected = -0.1 * 0.4 * direction / np.sqrt(np.mean(direction**2))
    assert (weights() - before).tolist() == near(expected.tolist())


def test_kfac_stays_put_with_nothing_to_learn():
    layer = nn.Linear(3, 2)
    kfac, before = Kfac(layer.parameters(), [layer], 0.1, 1.0), flat(layer.weight)
    kfac.survey([(torch.zeros(4, 3), torch.zeros(4, 2))])
    descend(kfac, layer, 0 * layer(torch.ones(3)).sum())
    assert flat(layer.weight) == before


def assert_alike(first, second, tolerance=0):
    pairs = zip(*(leaves(x.state_dict()) for x in (first, second)), strict=True)
    for (path, ours), (_, theirs) in pairs:
        assert torch.allclose(ours, theirs, rtol=tolerance, atol=tolerance), path


def trained(iterations, kind=PPO, device="cpu", task="cartpole-direct", **settings):
    agent = Agent(**{"horizon": 8, "hidden": (16, 8), "epochs": 2, "minibatches": 2} | settings)
    learner = kind(gaitway.make(task, 16, device, overrides={"episode_seconds": 0.2}), agent)
    learner.train(iterations)
    return learner


@pytest.mark.parametrize(("kind", "memory"), [(PPO, None), (PPO, "gru"), (GRPO, None)])
def test_kfac_resumes_bit_for_bit(kind, memory):
    whole, first, second = (trained(n, kind, optimizer="kfac", memory=memory) for n in (4, 2, 0))
    second.env.load_state_dict(first.env.state_dict())
    second.load_state_dict(first.state_dict())
    second.train(4)
    assert_alike(whole, second)


def test_the_networks_learn_side_by_side_as_they_do_in_turn():
    def helpers():
        return sum(x.name.startswith("gaitway-learner") for x in threading.enumerate())

    before, found = helpers(), []
    for threads in 1, 2:
        with torch_threads(threads):
            found.append(trained(2, hidden=(256, 256), horizon=48, optimizer="kfac"))
            assert torch.get_num_threads() == threads
    assert_alike(*found)
    assert found[1].crew._helper._threads
    found[1].close()
    assert helpers() <= before


CAPTURED = [
    {},
    {"optimizer": "kfac", "entropy": 0.01, "task": "velocity"},
    {"memory": "gru", "schedule": "linear"},
    {"task": "cartpole-camera"},
]


@pytest.mark.parametrize("settings", CAPTURED)
def test_a_replayed_policy_and_update_learn_what_eager_ones_do(settings):
    with as_on_a_gpu():
        replayed = trained(6, **settings)
        assert replayed.acting.graph.is_captured
        assert replayed.updating.graph.is_captured
    assert_alike(replayed, trained(6, **settings), 2e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("settings", [{}, {"optimizer": "kfac"}, {"memory": "gru"}])
def test_cuda_graphs_learn_what_eager_calls_do(settings, monkeypatch):
    replayed = trained(6, device="cuda", **settings)
    assert replayed.acting.graph.is_captured
    assert replayed.updating.graph.is_captured
    monkeypatch.setenv("GAITWAY_GRAPHS", "0")
    assert_alike(replayed, trained(6, device="cuda", **settings), 2e-3)


def test_only_gaitways_ppo_is_given_kfac():
    def optimizer(**changes):
        return runs.RunConfig.of("velocity").changed(changes).agent.optimizer

    assert [optimizer(), optimizer(library="sb3"), optimizer(algo="grpo")] == [
        "kfac",
        "adam",
        "adam",
    ]
    with pytest.raises(InputError, match=r'agent\.optimizer: .* has no "kfac"'):
        make_trainer(Counter(), Agent(optimizer="kfac"), library="sb3")
