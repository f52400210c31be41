"""Evaluating the policy as it trains, and keeping the checkpoint that earned most."""

import math

import torch

from gaitway import ranks
from gaitway.env import Env, Summary
from gaitway.env.tree import tree_map
from gaitway.rl import Trainer
from gaitway.runs import sharing
from gaitway.runs.config import RunConfig
from gaitway.runs.evaluation import first_episodes, fresh_env
from gaitway.runs.folder import Run


class BestKeeper:
    def __init__(self, run: Run, config: RunConfig) -> None:
        self._run, self._config = run, config
        has_best = ranks.rank() == 0 and run.best_file.is_file()
        score = run.load_checkpoint(best=True)["score"] if has_best else -math.inf
        self._score = ranks.gathered(score)[0]

    def review(self, trainer: Trainer, env: Env) -> dict[str, float]:
        """Evaluate, if it is time or is the end of a run that has been. Returns figures to log."""
        agent, done = self._config.agent, trainer.iteration
        every = agent.eval_every
        if every is None or done < every or (done % every and done != agent.iterations):
            return {}
        summary = ranks.gathered(None if ranks.rank() else self._evaluate(trainer))[0]
        assert summary is not None
        if summary.mean_return > self._score:
            self._score = summary.mean_return
            sharing.save(self._run, self._config, trainer, env, self._score)
        figures = {"return": summary.mean_return, "length": summary.mean_length} | summary.metrics
        return {f"eval/{name}": value for name, value in figures.items()}

    def _evaluate(self, trainer: Trainer) -> Summary:
        policy = trainer.policy()
        # The episodes are the same each time, and are not those of the verdict.
        with torch.random.fork_rng(devices=[]), fresh_env(self._config, 2) as world:
            state = torch.zeros(world.num_envs, policy.state_size)

            def act() -> torch.Tensor:
                nonlocal state
                action, state = policy.step(
                    tree_map(torch.Tensor.cpu, world.get_observations()["policy"]), state
                )
                return action

            return first_episodes(world, act)
