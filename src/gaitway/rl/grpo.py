"""Group relative policy optimisation: PPO's update, with a group's mean in place of a critic."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gaitway.config import at
from gaitway.env import Observations
from gaitway.errors import InputError
from gaitway.rl.on_policy import OnPolicy, Samples
from gaitway.rl.saved import load_saved
from gaitway.rows import maybe_any

_GENTLER = 100


def group_advantages(rewards: Tensor, mask: Tensor, *, gamma: float, group_size: int) -> Tensor:
    """Each step's return less the mean of its group, over the group's deviation at that step.

    Everything has shape (steps, envs), and a group is adjacent envs. A member whose episode is over
    counts with what it has left to earn, which is nothing. So outlasting the others pays.
    """
    returns = rewards.where(mask, 0)
    for step in reversed(range(len(returns) - 1)):
        returns[step] += gamma * returns[step + 1]
    groups = returns.unflatten(1, (-1, group_size))
    gaps = groups - groups.mean(2, keepdim=True)
    deviations = gaps.square().mean(2, keepdim=True).sqrt()
    # The floor keeps a group whose members did equally well from having its rounding blown up.
    floor = 1e-4 * groups.abs().amax(2, keepdim=True) + 1e-12
    return (gaps / (deviations + floor)).flatten(1).where(mask, 0)


def read_reference(path: Path) -> dict[str, Any]:
    """The checkpoint that `path` is, or the last one of the run that it is."""
    file = path / "checkpoints" / "last.pt" if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    try:
        checkpoint = load_saved(file)
        checkpoint["learner"]["actor"]
    except Exception:  # torch raises many kinds, by where the file is broken
        raise InputError(f"{file} is no checkpoint of gaitway's PPO or GRPO") from None
    return checkpoint


class GRPO(OnPolicy):
    """An iteration is one whole episode of every env. The members of a group start as clones."""

    def build_networks(self) -> None:
        settings, rows = self.agent.grpo, self.env.num_envs
        if rows % settings.group_size:
            raise InputError(
                f"agent.grpo.group_size: {settings.group_size} does not divide the {rows} envs"
            )
        if settings.clone and not self.env.can_reset_alike:
            raise InputError(
                "agent.grpo.clone: this simulator cannot give several envs one start. "
                "Set it to false, to compare episodes that start apart"
            )
        super().build_networks()
        if settings.reference:
            with at("agent.grpo.reference"):
                self._start_from(settings.reference)
        self.reference = copy.deepcopy(self.actor).requires_grad_(False)
        self._leaders = torch.arange(rows) // settings.group_size * settings.group_size

    def kept(self) -> tuple[int, str]:
        return self.env.num_envs * self.env.max_episode_length, "agent.num_envs"

    def _start_from(self, path: Path) -> None:
        try:
            self.load_part(self.actor, read_reference(path)["learner"]["actor"])
        except RuntimeError as error:
            reason = " ".join(str(error).split())[:300]
            raise InputError(f"{path} has another network than this task's: {reason}") from None
        if self.agent.target_kl is not None:
            # A trained policy is narrow, so a new one's rate would wreck it. The KL raises this.
            self.actor_optimizer.rate /= _GENTLER

    def collect(self) -> Samples:
        env, agent = self.env, self.agent
        if agent.grpo.clone:
            env.reset_alike(self._leaders)
        else:
            env.reset()
        self.states["actor"] = self.blank_state(self.actor)
        running = env.statistics.counted  # so the episodes that follow a row's first are left out

        def goes_on(
            obs: Observations, final: Observations, terminated: Tensor, truncated: Tensor
        ) -> bool:
            return maybe_any(running.logical_and_(~(terminated | truncated)))

        try:
            samples = self.roll(env.max_episode_length, goes_on)
        finally:
            running.fill_(True)
        ended, rewards = samples["ended"], samples.pop("rewards")
        del samples["terminated"]
        self.samples = ended.numel()
        samples["mask"] = mask = ended.cumsum(0) == ended
        samples["advantages"] = group_advantages(
            rewards, mask, gamma=agent.gamma, group_size=agent.grpo.group_size
        )
        if agent.grpo.kl:
            reference = self.reference
            inputs = reference.normalizer(samples["actor_input"]).transpose(0, 1)
            outputs = reference.replay(inputs, samples["actor_state"], ended.T).transpose(0, 1)
            samples["reference_log_probs"] = reference.log_prob(outputs, samples["actions"])
        return samples

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"reference": self.reference}
