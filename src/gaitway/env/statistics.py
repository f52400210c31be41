"""Per-term statistics, averaged over the episodes that have ended."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gaitway.env.state import State
from gaitway.rows import as_array


@dataclass(frozen=True)
class Summary:
    """The episodes that ended since the last summary. Means are NaN if there were none."""

    episodes: int
    mean_return: float
    mean_length: float
    rewards: dict[str, float]
    """Each reward term's sum over an episode."""
    metrics: dict[str, float]
    """Each metric's mean over the steps of an episode, or its last value or sum if it says so."""
    endings: dict[str, int]
    """How many episodes each termination ended, with `time_out` and `diverged`."""

    def figures(self) -> dict[str, float]:
        """Everything, under the names that logs have."""
        episode = {"return": self.mean_return, "length": self.mean_length, "count": self.episodes}
        groups: dict[str, Mapping[str, float]] = {"episode": episode, "reward": self.rewards}
        groups |= {"metric": self.metrics, "ending": self.endings}
        return {f"{group}/{k}": v for group, values in groups.items() for k, v in values.items()}


class EpisodeStatistics:
    """Adds up each row's episode, and counts it once, when it ends. No step waits for a GPU."""

    def __init__(
        self,
        state: State,
        num_envs: int,
        device: torch.device,
        rewards: Sequence[str],
        metrics: Sequence[str],
        endings: Sequence[str],
        over: Mapping[str, str] | None = None,
    ) -> None:
        """`over` says of some metrics that an episode's figure is their "last" or their "sum"."""
        kinds = [(over or {}).get(name, "mean") for name in metrics]
        self._is_mean, self._is_kept = (
            torch.tensor(flags, dtype=torch.bool, device=device).view(-1, 1)
            for flags in ([kind == "mean" for kind in kinds], [kind != "last" for kind in kinds])
        )
        self._rewards, self.metrics, self._endings = rewards, metrics, endings
        self.counted = torch.ones(num_envs, dtype=torch.bool, device=device)
        """The rows whose episodes count. An evaluation clears a row after its first episode."""
        # One line per quantity: length, return, then the rewards and the metrics.
        self._sums = torch.zeros(2 + len(rewards) + len(metrics), num_envs, device=device)
        self._length, self._return = self._sums[0], self._sums[1]
        self._reward_sums, self._metric_sums = self._sums[2:].split([len(rewards), len(metrics)])
        self._summed, self._ones = self._sums[: 2 + len(rewards)], torch.ones_like(self._length)
        state.add_rows("statistics.sums", self._sums.T, fill=0)
        totals = torch.zeros(1 + len(self._sums) + len(endings), dtype=torch.float64, device=device)
        self._totals = state.add_shared("statistics.totals", totals)
        self._latest = torch.zeros(len(totals), num_envs, device=device)
        count = len(self._sums)  # the line that counts episodes
        self._named = as_array(
            torch.tensor([[i] for i in range(len(totals)) if i != count], device=device)
        )
        self._names = ["episode/length", "episode/return", *(f"reward/{name}" for name in rewards)]
        self._names += [
            *(f"metric/{name}" for name in metrics),
            *(f"ending/{name}" for name in endings),
        ]

    def add_step(self, reward: Tensor, rewards: Tensor, metrics: Tensor) -> tuple[Tensor, Tensor]:
        """Add a step, given one line per term. Returns each row's return and length so far."""
        self._length.add_(self._ones)
        self._return.add_(reward)
        if self._rewards:
            self._reward_sums.add_(rewards)
        if self.metrics:
            self._metric_sums.mul_(self._is_kept).add_(metrics)
        return self._return, self._length.long()

    def end(self, ended: Tensor, endings: list[Tensor]) -> None:
        """Count the episodes of the `ended` rows. `endings` has one mask per cause."""
        means = [self._metric_sums / self._length.where(self._is_mean, 1)] if self.metrics else []
        lines = torch.cat([self._summed, *means, torch.stack([ended, *endings]).float()])
        self._totals.add_(lines.mv((ended & self.counted).float()))
        self._latest = lines

    def just_ended(self, rows: Any) -> tuple[list[str], Any]:
        """The terms' names, and a line for each: its figure for the episodes that the last step
        ended in `rows`. An ending is 1 where it was a cause. This changes nothing, unlike `pop`.

        On the CPU, `rows` and the lines are NumPy's.
        """
        return self._names, as_array(self._latest)[self._named, rows]

    def under_way(self) -> list[float]:
        """The length, the return and each reward term of the unfinished episodes, summed."""
        return self._summed.sum(1, dtype=torch.float64).tolist()

    def rewards_so_far(self, row: int) -> dict[str, float]:
        """Each reward term's sum over the episode that `row` is in."""
        return dict(zip(self._rewards, self._reward_sums[:, row].tolist(), strict=True))

    def pop(self) -> Summary:
        """Summarise the episodes that ended since the last call, and forget them."""
        totals, split = self._totals.tolist(), len(self._sums)
        self._totals.zero_()
        episodes = totals.pop(split)
        means = iter(total / episodes if episodes else float("nan") for total in totals[:split])
        return Summary(
            episodes=int(episodes),
            mean_length=next(means),
            mean_return=next(means),
            rewards={name: next(means) for name in self._rewards},
            metrics={name: next(means) for name in self.metrics},
            endings={name: int(n) for name, n in zip(self._endings, totals[split:], strict=True)},
        )


class StepRewards:
    """The mean reward of a step, by term, which is known even while no episode ends.

    It is what the episodes' sums have gained, so it adds nothing to a step.
    """

    def __init__(self, statistics: EpisodeStatistics) -> None:
        self._statistics, self._before = statistics, statistics.under_way()

    def figures(self, ended: Summary, steps: int) -> dict[str, float]:
        """Over the `steps` since the last call, in which the episodes of `ended` ended."""
        means = ended.mean_length, ended.mean_return, *ended.rewards.values()
        sums = [mean * ended.episodes if ended.episodes else 0 for mean in means]
        before, self._before = self._before, self._statistics.under_way()
        gains = [x + now - then for x, now, then in zip(sums, self._before, before, strict=True)]
        # A learner that resets the env drops unfinished episodes. Then only whole ones count.
        count, *totals = gains if math.isclose(gains[0], steps, abs_tol=0.5, rel_tol=1e-6) else sums
        tags = "per_step/reward", *(f"per_step/reward/{name}" for name in ended.rewards)
        return {tag: x / count for tag, x in zip(tags, totals, strict=True)} if count else {}
