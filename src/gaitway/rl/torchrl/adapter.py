"""An env as TorchRL's `EnvBase`."""

from functools import partial
from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.data import Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from gaitway.env import Env, Observations
from gaitway.errors import InputError
from gaitway.rl.adapter import Adapter, Link, Outcome
from gaitway.rl.tensordicts import set_unchecked, unchecked
from gaitway.rl.torchrl.specs import spec_of
from gaitway.rows import maybe_any

_FLAGS = ("done", "terminated", "truncated")


class TorchRLWrapper(Adapter, EnvBase):
    """Each observation group is a key. Tensors are on `device`, which is the env's by default.

    On ended rows "next" holds the final observation, so TorchRL's value estimators are exact.
    """

    def __init__(
        self, env: Env, device: str | torch.device | None = None, clip_actions: float | None = None
    ) -> None:
        link = Link(env, device, clip_actions)
        rows, device = link.num_envs, link.device
        for name in link.groups.keys() & {*_FLAGS, "action", "reward", "next"}:
            raise InputError(f"observations.{name}: TorchRL uses this name")
        super().__init__(device=device, batch_size=torch.Size([rows]))
        self.link, self.num_envs = link, rows
        self.observation_space, self.action_space = link.groups, link.action_space
        self.observation_spec = spec_of(link.groups, rows, device, "observations")
        self.action_spec = spec_of(link.action_space, rows, device, "action")
        self.reward_spec = Unbounded((rows, 1), device=device)
        flags = {key: Categorical(2, (rows, 1), device, torch.bool) for key in _FLAGS}
        self.full_done_spec = Composite(flags, shape=(rows,), device=device)
        self.is_closed = False
        self._latest, self._replaced = _Latest(), {*_FLAGS, "reward", *link.groups}

    def pop_statistics(self) -> dict[str, float]:
        """Each reward term, metric and ending, over the episodes since the last call."""
        return self.env.statistics.pop().figures() if hasattr(self.env, "statistics") else {}

    def _step(self, tensordict: TensorDictBase) -> TensorDict:
        return self._next(self.link.step(tensordict.get("action")))

    def _next(self, step: Outcome) -> TensorDict:
        self._latest.fresh = step.ended
        done, truncated = step.ended.unsqueeze(1).clone(), step.time_out.unsqueeze(1)
        flags = {"done": done, "terminated": done.logical_xor(truncated), "truncated": truncated}
        return self._with_groups(flags | {"reward": step.reward.unsqueeze(1)}, step.final_obs)

    def _reset(self, tensordict: TensorDictBase | None = None, **kwargs: Any) -> TensorDict:
        """With a mask, reset those of its rows that the last step did not reset already."""
        link, mask = self.link, None if tensordict is None else tensordict.get("_reset", None)
        fresh, self._latest.fresh = self._latest.fresh, None
        if "seed" in kwargs:
            link.next_seed = kwargs["seed"]
        if mask is None or (link.next_seed is not None and mask.all()):
            return self._start({}, link.reset())
        stale = mask = mask.reshape(-1)
        if fresh is not None:
            stale, self._latest.fresh = mask & ~fresh, fresh & ~mask
        return self._start(
            {}, link.reset(stale.nonzero()[:, 0]) if stale.any() else link.observations()
        )

    def _start(self, entries: dict[str, Any], obs: Observations) -> TensorDict:
        flags = torch.zeros(3, self.link.num_envs, 1, dtype=torch.bool, device=self.link.device)
        return self._with_groups(entries | dict(zip(_FLAGS, flags.unbind(), strict=True)), obs)

    def _with_groups(self, entries: dict[str, Any], obs: Observations) -> TensorDict:
        return unchecked(entries | self.link.take(obs), self.batch_size, self.link.device)

    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """As `EnvBase`'s, several times sooner: the env has reset the ended rows itself."""
        entries = dict(tensordict.items())
        is_plain = tensordict.device == self.link.device and self._post_step_mdp_hooks is None
        if not is_plain or "next" in entries or "_step" in entries:
            return super().step_and_maybe_reset(tensordict)
        step = self.link.step(entries["action"])
        set_unchecked(tensordict, "next", self._next(step))
        self._latest.fresh = None
        # The policy's own entries go on to the next step, and are zero on a new episode's first.
        kept = {key: entries[key] for key in entries.keys() - self._replaced}
        ended = step.ended if maybe_any(step.ended) else None
        kept = {key: _carried(ended, values) for key, values in kept.items()}
        return tensordict, self._start(kept, step.obs)

    def _set_seed(self, seed: int | None) -> None:
        self.seed(seed)

    def to(self, device: Any) -> Any:
        """Give tensors on another device. The simulation stays where it is."""
        super().to(device)
        self.link.device = self.device
        return self

    def close(self, *, raise_if_closed: bool = True) -> None:
        self.is_closed = True
        super().close()

    def __del__(self) -> None:
        """`EnvBase`'s would close an env that the caller may still be using."""


def _carried(ended: Tensor | None, values: Any) -> Any:
    if isinstance(values, Tensor):
        return values if ended is None else _zeroed(ended, values)
    return values.copy() if ended is None else values.apply(partial(_zeroed, ended))


def _zeroed(rows: Tensor, values: Tensor) -> Tensor:
    return values.masked_fill(rows.view(-1, *[1] * (values.dim() - 1)), 0)


class _Latest:
    """What changes at every step. Setting an attribute of an `EnvBase` is slow."""

    fresh: Tensor | None = None
    """The rows that the env has reset, and TorchRL has yet to ask for."""
