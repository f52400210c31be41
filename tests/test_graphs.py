"""`Graph`: on a stand-in for CUDA, and on CUDA itself where there is one."""

import random
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from replay import as_on_a_gpu

from gaitway.graphs import EAGER_CALLS, Graph


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    with as_on_a_gpu(strict=False) if request.param == "cpu" else nullcontext():
        yield request.param


def test_on_the_cpu_it_only_calls_the_work():
    calls = []
    graph = Graph("counting", lambda: calls.append(0) or len(calls), "cpu")
    assert [graph() for _ in range(6)] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode])
def test_each_call_does_the_work_once_and_a_replay_runs_no_python(device, mode):
    total, step, calls = torch.zeros(2, device=device), torch.ones(2, device=device), []

    def work():
        calls.append(0)
        total[1:] = 0.0
        total[total < 0] = 0.0  # a fill, which does not wait
        return {"twice": total.add_(step) * 2}

    graph = Graph("adding", work, device)
    with mode():
        assert [graph()["twice"][0].item() for _ in range(6)] == [2, 4, 6, 8, 10, 12]
    step.fill_(4)
    assert graph()["twice"].tolist() == [20, 8]
    assert (graph.is_captured, len(calls)) == (True, EAGER_CALLS + 1)
    graph.discard()
    assert [graph()["twice"][0].item() for _ in range(5)] == [28, 36, 44, 52, 60]
    assert (graph.is_captured, len(calls)) == (True, 2 * EAGER_CALLS + 2)


def test_a_fused_kernel_is_captured_whole(device):
    slope, z = torch.randn(2, 256, generator=torch.Generator().manual_seed(0)).to(device)
    graph = Graph("SiLU", lambda: torch.ops.aten.silu_backward(slope, z), device)
    eager, *later = (graph().clone() for _ in range(EAGER_CALLS + 2))
    assert graph.is_captured
    assert all(torch.equal(eager, result) for result in later)


def test_gradients_and_random_draws_are_replayed(device):
    def train(wrap):
        torch.manual_seed(0)
        layers = torch.nn.Linear(3, 8), torch.nn.ELU(), torch.nn.Linear(8, 1)
        net, generator = torch.nn.Sequential(*layers).to(device), torch.Generator(device)
        generator.manual_seed(1)
        optimizer = torch.optim.SGD(net.parameters(), 0.1, momentum=0.5)

        def update():
            x = torch.randn(16, 3, device=device, generator=generator)
            loss = (net(x) - x[:, :1] + torch.rand_like(x[:, :1])).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss.detach()

        update = wrap(update)
        return update, [update().item() for _ in range(8)]

    graph, losses = train(lambda work: Graph("the update", work, device))
    assert graph.is_captured
    assert losses == pytest.approx(train(lambda work: work)[1], rel=1e-5)


def _count(x, kept):
    kept.count += 1
    return x * kept.count


def _replace(x, kept):
    kept.x = kept.x + 1


def _put_number(x, kept):
    x.clone()[kept.index] = 1.0


FAULTS = {
    "item": (lambda x, kept: x.sum().item(), "reads a value"),
    "bool": (lambda x, kept: bool(x.any()), "reads a value"),
    "equal": (lambda x, kept: torch.equal(x, x + 1), "reads a value"),
    "nonzero": (lambda x, kept: x.nonzero(), "calls nonzero"),
    "where": (lambda x, kept: torch.where(x > 0), "calls nonzero"),
    "mask": (lambda x, kept: x[x > 0], "boolean mask"),
    "tolist": (lambda x, kept: x.tolist(), "copies to the host"),
    "numpy": (lambda x, kept: x.cpu().numpy(), "copies to the host"),
    "tensor": (lambda x, kept: torch.tensor(1.0, device=x.device), "copies from the host"),
    "list": (lambda x, kept: x[[0, 1]], "from the host|on the CPU"),
    "factory": (lambda x, kept: torch.ones(2).to(x.device), "from the host|on the CPU"),
    "solve": (lambda x, kept: torch.linalg.solve(x.diag(), x), "check for errors"),
    "number": (_put_number, "puts a Python number"),
    "counter": (_count, "does not repeat"),
    "replaced": (_replace, "does not repeat"),
    "random": (lambda x, kept: x * random.random(), "random"),
    "luck": (lambda x, kept: np.random.rand() > 2, "NumPy's random"),
}


@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode])
@pytest.mark.parametrize("name", FAULTS)
def test_what_cannot_be_captured_is_named_once_and_stays_eager(device, name, mode, caplog):
    x, (fault, cause) = torch.zeros(2, device=device), FAULTS[name]
    kept = SimpleNamespace(count=0, x=x, index=torch.tensor([0], device=device))
    graph = Graph("the work", lambda: fault(x.add_(1), kept), device, lambda: "rewards.mine")
    with mode():
        for _ in range(6):
            graph()
    assert (graph.is_captured, x.tolist()) == (False, [6, 6])
    (message,) = caplog.messages
    assert message.startswith("the work runs without a CUDA graph")
    assert any(words in message for words in cause.split("|"))
    if name not in ("random", "luck"):
        line = max(line for *_, line in fault.__code__.co_lines() if line)
        assert f"rewards.mine at {__file__}:{line} " in message


def test_a_capture_that_fails_leaves_no_trace(device, caplog):
    total, calls = torch.zeros(1, device=device), []

    def work():
        calls.append(total.add_(1))
        if len(calls) == EAGER_CALLS + 1:
            raise RuntimeError("not while capturing")
        return total

    graph = Graph("the work", work, device)
    assert [graph().item() for _ in range(6)] == [1, 2, 3, 4, 5, 6]
    (message,) = caplog.messages
    assert f"{__file__}:{work.__code__.co_firstlineno + 3} failed" in message
    assert "not while capturing" in message
