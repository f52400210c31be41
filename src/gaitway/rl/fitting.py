"""Gradient steps on PPO's two losses. Their slopes are written out, as `Backprop` takes them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from gaitway.config import Agent
from gaitway.rl.adam import FlatAdam
from gaitway.rl.backprop import Backprop, write
from gaitway.rl.kfac import Kfac
from gaitway.rl.networks import CACHED, Actor, Network

Columns: TypeAlias = dict[str, Tensor]
"""An update's tensors, by sample or, for a memory, over (envs, steps). A "…_state" is by env.

Only what is in the "mask" counts, if there is one.
"""

_FARTHEST = 5.0  # in log-probability, from the reference
_SURVEYED = 512  # samples


class Fit(ABC):
    """A network, with its optimiser and its loss."""

    role: str
    wanted: tuple[str, ...]
    """The columns that the loss reads, if they are there."""
    figures: tuple[str, ...]

    def __init__(self, network: Network, agent: Agent) -> None:
        self.agent, self.is_recurrent = agent, bool(network.state_size)
        parameters, settings = network.parameters(), (agent.learning_rate, agent.max_grad_norm)
        self.optimizer = (
            Kfac(parameters, network.layers, *settings)
            if agent.optimizer == "kfac"
            else FlatAdam(parameters, *settings)
        )
        self._backprop = Backprop(network, self.optimizer.gradients)
        self.work = network.work()
        """About how many products a sample takes on the way forward."""

    @abstractmethod
    def slope(
        self, output: Tensor, batch: Columns, adds: bool, sums: list[Tensor] | None
    ) -> Tensor:
        """Of the loss, summed over the samples, at the `output`. `sums` gets the `figures`."""

    def survey(self, columns: Columns, order: Tensor) -> None:
        """Before an update, let the optimiser see the first few of its samples."""
        if isinstance(self.optimizer, Kfac):
            rows = order[: -(-_SURVEYED // self._steps(columns))]
            with torch.inference_mode(not self._backprop.front):
                self.optimizer.survey(self._pass(columns, rows, False, None))

    def epochs(self, columns: Columns, orders: Tensor, batches: int, weight: Tensor) -> Tensor:
        """For each of `orders`, steps on so many `batches`. Returns the last epoch's `figures`."""
        steps, means = self._steps(columns), []
        is_cut = orders.is_cpu and not self.is_recurrent
        with torch.inference_mode(not self._backprop.front):
            for epoch, order in enumerate(orders):
                for rows in order.tensor_split(batches):
                    sums: list[Tensor] | None = [] if epoch == len(orders) - 1 else None
                    parts: Sequence[Tensor] = [rows]
                    if is_cut and len(rows) > CACHED:
                        parts = rows.tensor_split(-(-len(rows) // CACHED))
                    for index, part in enumerate(parts):
                        self._pass(columns, part, index > 0, sums)
                    count = columns["mask"][rows].sum() if "mask" in columns else len(rows) * steps
                    self.optimizer.step(weight / count)
                    if sums:
                        means.append(torch.stack(sums).view(len(parts), -1).sum(0) / count)
        return torch.stack(means).mean(0)

    def _steps(self, columns: Columns) -> int:
        """The samples in a row of `columns`."""
        return columns["ended"].shape[1] if self.is_recurrent else 1

    def _pass(
        self, columns: Columns, rows: Tensor, adds: bool, sums: list[Tensor] | None
    ) -> list[tuple[Tensor, Tensor]]:
        inputs, state, ended = (
            columns[name].index_select(0, rows) if name in columns else None
            for name in (f"{self.role}_input", f"{self.role}_state", "ended")
        )
        assert inputs is not None
        output, pull_back = self._backprop(inputs, state, ended)
        batch = {k: columns[k].index_select(0, rows) for k in self.wanted if k in columns}
        if self.is_recurrent:
            batch = {name: column.flatten(0, 1) for name, column in batch.items()}
        return pull_back(self.slope(output, batch, adds, sums), adds)


class PolicyFit(Fit):
    """The clipped objective, an entropy bonus, and the KL from any reference policy."""

    role = "actor"
    wanted = ("actions", "log_probs", "advantages", "reference_log_probs", "mask")
    figures = ("loss/policy", "policy/kl")

    def __init__(self, actor: Actor, agent: Agent) -> None:
        super().__init__(actor, agent)
        self._actor = actor

    def slope(
        self, output: Tensor, batch: Columns, adds: bool, sums: list[Tensor] | None
    ) -> Tensor:
        agent, advantages, mask = self.agent, batch["advantages"], batch.get("mask")
        scored = self._actor.scored(output, batch["actions"])
        log_ratio = scored.log_prob - batch["log_probs"]
        if mask is not None:  # what does not count must not overflow either
            log_ratio = log_ratio.where(mask, 0)
        ratio = log_ratio.exp()
        # Clipping the ratio comes to capping the gain.
        gain, cap = ratio * advantages, advantages.add(advantages.abs(), alpha=agent.clip)
        pull = gain.masked_fill(gain > cap, 0).neg_()
        cost = None
        if "reference_log_probs" in batch:
            gap = batch["reference_log_probs"] - batch["log_probs"] - log_ratio
            near = gap.clamp(max=_FARTHEST)  # beyond which it goes on straight, and cannot overflow
            pull.add_(1 - near.exp(), alpha=agent.grpo.kl)
            cost = agent.grpo.kl * (near.exp() * (1 + gap - near) - gap - 1)
        bonus = torch.full_like(pull, -agent.entropy) if agent.entropy else None
        if mask is not None:
            pull, bonus = pull.where(mask, 0), None if bonus is None else bonus * mask
        if sums is not None:
            loss = -torch.minimum(gain, cap)
            loss = loss if cost is None else loss + cost
            loss = loss if bonus is None else loss + bonus * scored.entropy()
            sums += [(loss if mask is None else loss.where(mask, 0)).sum()]
            sums += [(ratio - 1 - log_ratio).sum()]
        slope, own = scored.slopes(pull, bonus)
        for parameter, gradient in own.items():
            write(self.optimizer.gradients[parameter], gradient, adds)
        return slope


class ValueFit(Fit):
    """The squared error."""

    role = "critic"
    wanted = ("returns",)
    figures = ("loss/value",)

    def slope(
        self, output: Tensor, batch: Columns, adds: bool, sums: list[Tensor] | None
    ) -> Tensor:
        error = output.sub_(batch["returns"])
        if sums is not None:
            sums.append(error.square().sum())
        return error.add_(error)
