"""Whether a learner's samples fit in memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gaitway.env import Env
from gaitway.env.tree import leaves
from gaitway.errors import GaitwayError, InputError
from gaitway.runs.config import RunConfig
from gaitway.tasks.memory import free_bytes, shortage


def check_learner_fits(config: RunConfig, env: Env) -> None:
    """An estimate for a CPU, fitted to the peaks of gaitway's PPO. A GPU refuses by itself."""
    if (config.rl_device or config.sim_device) != "cpu":
        return
    agent, seen = config.agent, [x[0] for _, x in leaves(env.get_observations())]
    if config.algo == "sac":
        count, setting = agent.sac.buffer_size, "agent.sac.buffer_size"
        each = 2 * sum(x.nbytes for x in seen)
    else:
        steps = env.max_episode_length if config.algo == "grpo" else agent.horizon
        count, setting = env.num_envs * steps, "agent.num_envs"
        each = 200 + _activation_bytes(config)
        each += sum(x.numel() * (24 if x.is_floating_point() else 4) for x in seen)
    if count * each > (free := free_bytes()):
        what = f"the learner's {count:,} samples"
        raise InputError(f"{setting}: {shortage(what, count * each, free)}. Lower it")


def _activation_bytes(config: RunConfig) -> int:
    """For each sample of an iteration."""
    agent = config.agent
    if config.library != "gaitway" or agent.memory:  # a whole minibatch goes forward and back
        return 32 * sum(agent.hidden) // agent.minibatches
    # The update takes a few samples at a time. Only a critic or a reference sees all at once.
    return 8 * max(agent.hidden, default=0) if config.algo == "ppo" or agent.grpo.kl else 0


@contextmanager
def explained_on_a_gpu() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        cause = ". ".join(str(error).split(". ")[:2])
        raise GaitwayError(f"{cause}. Lower agent.num_envs, or use --device cpu") from None
