"""Crossing between devices. Torch's "meta" device stands in for a GPU."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import Counter
from torch.utils._python_dispatch import TorchDispatchMode

from gaitway import Agent
from gaitway.env.transfer import sent
from gaitway.rl import PPO
from gaitway.rl.adapter import Link

DTYPES = [torch.bool, torch.uint8, torch.float16, torch.float32, torch.int64, torch.float64]
LEAVES = st.tuples(st.sampled_from(DTYPES), st.lists(st.integers(0, 5), max_size=3))


def check_arrival(leaves, origin, device):
    tensors = [(9 * torch.rand(shape) - 1).relu().to(origin, dtype) for dtype, shape in leaves]
    tensors = [x.transpose(0, -1) for x in tensors]
    arrived = sent({"first": tensors[0], "rest": dict(enumerate(tensors))}, torch.device(device))
    for found, expected in zip(arrived["rest"].values(), tensors, strict=True):
        assert (found.device, found.dtype) == (torch.device(device), expected.dtype)
        assert torch.equal(found.cpu(), expected.cpu())
    assert torch.equal(arrived["first"].cpu(), tensors[0].cpu())


@given(st.lists(LEAVES, min_size=1, max_size=6))
def test_any_tensors_arrive_as_they_were(leaves):
    check_arrival(leaves, "cpu", "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("ends", [("cpu", "cuda:0"), ("cuda:0", "cpu")])
def test_tensors_arrive_over_pinned_memory(ends):
    check_arrival([(dtype, [301, 3]) for dtype in DTYPES], *ends)


class Crossings(TorchDispatchMode):
    """Lists the copies to and from "meta". What comes back is zeros."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if name == "copy_" and args[0].device != args[1].device:
            self.found.append(args[0].device.type)
            return args[0].zero_()
        if name == "_to_copy" and kwargs.get("device", args[0].device) != args[0].device:
            self.found.append(kwargs["device"].type)
        return func(*args, **kwargs)


@pytest.fixture
def meta(monkeypatch):
    for module in "trainer", "adapter":
        monkeypatch.setattr(f"gaitway.rl.{module}.find_device", torch.device)
    return torch.device("meta")


@pytest.mark.parametrize("memory", [None, "gru"])
def test_a_rollout_crosses_once_each_way_in_a_step(meta, memory):
    learner, steps = PPO(Counter(4), Agent(memory=memory), meta), []
    with torch.no_grad(), Crossings() as crossings:
        learner.roll(4, lambda *_: steps.append(list(crossings.found)) or True)
    assert steps[3][len(steps[0]) :] == ["meta", "cpu"] * 3


def test_an_adapter_crosses_once_each_way_in_a_step(meta):
    link = Link(Counter(4, limit=1), meta)
    action = torch.zeros(4, *link.action_space.shape, device=meta)
    with Crossings() as crossings:
        step = link.step(action)
        link.copy(step.obs), link.take(step.final_obs), link.episodes(step)
    assert crossings.found == ["cpu", "meta"]
    assert step.obs["policy"].device == step.ended.device == meta
