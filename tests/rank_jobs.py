"""What each of two processes does for test_ranks.py: `rank_jobs.py FOLDER DEVICE JOB…`."""

import copy
import signal
import sys
from importlib.metadata import version
from pathlib import Path

import torch
from gymnasium import spaces
from probes import tiny
from run_helpers import small

from gaitway import DirectEnv, InputError, ranks, runs
from gaitway.rl import make_trainer

SHARED = [
    ("gaitway", "ppo"),
    ("gaitway", "grpo"),
    ("rsl_rl", "ppo"),
    ("rsl_rl", "sac"),
    ("rl_games", "ppo"),
    ("skrl", "ppo"),
    ("skrl", "sac"),
    ("skrl", "mappo"),
]
if version("rsl-rl-lib").startswith("5."):  # `make test` runs these again, for its PPO alone
    SHARED = [("rsl_rl", "ppo")]
ONE_STEP = {"agent.epochs": 1, "agent.minibatches": 1, "agent.max_grad_norm": 1e6}


class Level(DirectEnv):
    """Rank 0 sees and earns 0, and rank 1 sees and earns 2. Its episodes last twice as long."""

    def __init__(self, num_envs, device="cpu", seed=0):
        actions, seconds = spaces.Box(-1.0, 1.0, (1,)), 1.0 + ranks.rank()
        super().__init__(
            num_envs, device, seed, control_dt=1.0, episode_seconds=seconds, action_space=actions
        )
        self.level = torch.full((num_envs,), 2.0 * ranks.rank(), device=self.device)

    def start(self, mask):
        pass

    def advance(self, action):
        pass

    def observe(self):
        return {"policy": self.level[:, None], "critic": self.level[:, None]}

    def rewards(self):
        return {"level": self.level}


def level(device="cpu", **settings):
    agent = {"num_envs": 2, "horizon": 1, "iterations": 1, "epochs": 1, "minibatches": 1}
    return small(f"{__file__}:Level", agent=agent, sim_device=device).changed(settings)


def config_of(library, algo, device="cpu"):
    agent = {"num_envs": 8, "iterations": 4, "horizon": 4, "hidden": [8], "epochs": 2}
    agent |= {"minibatches": 2, "eval_every": 4 if library == "gaitway" else None}
    agent["sac"] = {"batch_size": 8, "buffer_size": 100, "warmup_steps": 3, "updates": 1}
    agent["memory"] = "gru" if algo == "ppo" and library != "skrl" else None
    task = "pendulum-multi-agent" if algo == "mappo" else "cartpole-direct"
    settings = {"library": library, "algo": algo, "sim_device": device, "episode_seconds": 0.2}
    return small(task, agent=agent, **settings)


def basics(folder, device):
    found, writes, write = {}, [], runs.Run.write
    runs.Run.write = lambda _, file, content: (writes.append(file), write(file, content))

    run = runs.train(level(device), folder / "level")
    found["first"] = run.load_checkpoint()["learner"]["actor"]
    runs.resume(run, 2)
    runs.train(level(device, **{"agent.horizon": 2}), folder / "episodes")

    config = small(sim_device=device, **ONE_STEP)
    with config.make_env() as env:
        trainer = config.make_trainer(env)
        found["start"], found["before"] = env.get_observations()["policy"], trainer.state_dict()
        with torch.no_grad():
            found["samples"] = samples = trainer.collect()
        trainer.update(copy.deepcopy(samples))
        found["after"] = trainer.state_dict()
        trainer.train(3)
        found["end"] = trainer.state_dict()
    return found | {"writes": len(writes)}


def learners(folder, device):
    def interrupt(progress):
        if progress.iteration == 2 and ranks.rank() == 1:
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)  # as when torchrun passes on a scheduler's

    found = {}
    for library, algo in SHARED:
        config, name = config_of(library, algo, device), f"{library}-{algo}"
        runs.train(config, folder / f"{name}-whole")
        try:
            runs.train(config, folder / f"{name}-parts", interrupt)
        except KeyboardInterrupt as stop:
            found[name] = str(stop)
        runs.resume(runs.Run(folder / f"{name}-parts"))
        if algo == "ppo":
            trainer = make_trainer(level(device).make_env(), tiny(horizon=1), library=library)
            trainer.train(1)
            found[library] = trainer.state_dict()
    return found


def growth(folder, device):
    """Go on with runs that one process began."""
    for path in sorted(folder.glob("alone-*")):
        runs.resume(runs.Run(path), 5)
    with small("cartpole").make_env() as env:
        return {"threads": [env.scene.backend.batch.nthread, torch.get_num_threads()]}


def refusals(folder, device):
    found = {}
    for name, settings in {
        "sb3": {"library": "sb3"},
        "torchrl": {"library": "torchrl"},
        "rl_games": {"library": "rl_games", "algo": "sac"},
        "early stop": {"library": "skrl", "agent.skrl.kl_threshold": 0.01},
        "unequal": {"agent.epochs": 1 + ranks.rank()},
        "one gpu": {"rl_device": "cuda:0"},
    }.items():
        try:
            runs.train(small(**settings), folder / "refused")
        except InputError as error:
            found[name] = str(error)
    return {"refusals": found}


if __name__ == "__main__":
    folder, device, *jobs = sys.argv[1:]
    with runs.joined():
        found = {}
        for job in jobs:
            found |= globals()[job](Path(folder), device)
        torch.save(found, Path(folder, f"{ranks.rank()}.pt"))
