"""Learners by library and algorithm. A library is imported only when it is chosen."""

import warnings
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

import torch

from gaitway import ranks
from gaitway.config import Agent, suggest
from gaitway.env import Env, MultiAgentEnv
from gaitway.env.foreign import as_env
from gaitway.errors import InputError
from gaitway.rl.trainer import Trainer


@dataclass(frozen=True)
class Library:
    module: str
    """What it is imported as."""
    packages: tuple[str, ...]
    """What it is installed as."""
    trainers: dict[str, str]
    """For each algorithm, its class under `gaitway.rl`."""


LIBRARIES = {
    "gaitway": Library("gaitway", (), {"ppo": "ppo:PPO", "grpo": "grpo:GRPO"}),
    "rsl_rl": Library(
        "rsl_rl",
        ("rsl-rl-lib", "tensordict"),
        {"ppo": "rsl_rl.trainer:RslRlPPO", "sac": "rsl_rl.trainer:RslRlSAC"},
    ),
    "rl_games": Library(
        "rl_games",
        ("rl-games",),
        {"ppo": "rl_games.trainer:RlGamesPPO", "sac": "rl_games.trainer:RlGamesSAC"},
    ),
    "sb3": Library(
        "stable_baselines3",
        ("stable-baselines3",),
        {"ppo": "sb3.trainer:Sb3PPO", "sac": "sb3.trainer:Sb3SAC"},
    ),
    "skrl": Library(
        "skrl",
        ("skrl",),
        {
            "ppo": "skrl.trainer:SkrlPPO",
            "sac": "skrl.trainer:SkrlSAC",
            "ippo": "skrl.multi_agent:SkrlIPPO",
            "mappo": "skrl.multi_agent:SkrlMAPPO",
        },
    ),
    "torchrl": Library(
        "torchrl",
        ("torchrl", "tensordict"),
        {"ppo": "torchrl.ppo:TorchRLPPO", "sac": "torchrl.sac:TorchRLSAC"},
    ),
}
MULTI_AGENT = ("ippo", "mappo")
"""The algorithms that train each agent of a `MultiAgentEnv` apart, and no other env."""
_SEVERAL_PROCESSES = {
    "gaitway": ("ppo", "grpo"),
    "rsl_rl": ("ppo", "sac"),
    "rl_games": ("ppo",),
    "skrl": ("ppo", "sac", "ippo", "mappo"),
}


def has_schedule(library: str, algo: str) -> bool:
    """Whether the learner follows `agent.schedule`. The others set their own rates."""
    return library == "gaitway" or (library in ("sb3", "torchrl") and algo == "ppo")


def make_trainer(
    env: Env,
    agent: Agent | None = None,
    device: str | torch.device | None = None,
    seed: int = 0,
    library: str = "gaitway",
    algo: str = "ppo",
) -> Trainer:
    """`library`'s `algo` on `env`, learning on `device`, which is the env's by default."""
    if library not in LIBRARIES:
        hint = suggest(library, LIBRARIES, "libraries")
        raise InputError(f'library: there is no "{library}". {hint}')
    chosen = LIBRARIES[library]
    if algo not in chosen.trainers:
        others = [name for name, other in LIBRARIES.items() if algo in other.trainers]
        hint = suggest(algo, chosen.trainers, "algorithms")
        hint = f"These have it: {', '.join(others)}." if others else hint
        raise InputError(f'algo: the library {library} has no "{algo}". {hint}')
    if ranks.count() > 1 and algo not in _SEVERAL_PROCESSES.get(library, ()):
        others = [name for name, algos in _SEVERAL_PROCESSES.items() if algo in algos]
        raise InputError(
            f"library: {library} cannot share its {algo} between processes. "
            f"Start it without torchrun, or choose one of these: {', '.join(others)}"
        )
    env = as_env(env)
    if algo in MULTI_AGENT and not isinstance(env, MultiAgentEnv):
        raise InputError(
            f"algo: {algo} trains several agents, and this task has one. "
            "Use ppo, or a multi-agent task such as pendulum-multi-agent"
        )
    if find_spec(chosen.module) is None:
        raise InputError(
            f"library: {chosen.packages[0]} is not installed. "
            f'Run: pip install "gaitway[{library.replace("_", "-")}]"'
        )
    module, name = chosen.trainers[algo].split(":")
    with ranks.unannounced():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they are about parts of the library that are not used
            trainer = getattr(import_module(f"gaitway.rl.{module}"), name)
        return trainer(env, agent, device, seed)
