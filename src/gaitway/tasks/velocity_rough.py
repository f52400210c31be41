"""Walking over generated terrain."""

from dataclasses import replace
from pathlib import Path

from gaitway import terms
from gaitway.config import Term
from gaitway.managers import Events, Reward, Task
from gaitway.sim import Terrain
from gaitway.tasks.step_test import step_test
from gaitway.tasks.velocity import OWN_ROBOT, velocity


def velocity_rough(robot: Path | str = OWN_ROBOT) -> Task:
    """`velocity` on slopes, stairs and bumps. Solved when 90% of trials cross 8 cm steps."""
    task = velocity(robot)
    scan = {"height_scan": terms.height_scan}
    return replace(
        task,
        objects={"terrain": Term(Terrain)},
        observations={name: group | scan for name, group in task.observations.items()},
        rewards=task.rewards | {"level": Reward(-1.5, terms.flat_orientation_l2)},
        terminations=task.terminations
        | {
            "tilted": Term(terms.bad_orientation, limit=1.0),
            "low": task.terminations["low"].replace(share=task.terminations["low"]["share"] - 0.1),
        },
        events=Events(reset=task.events.reset | {"place": Term(terms.reset_on_terrain)}),
        curricula={"terrain": Term(terms.terrain_levels)},
        solved=Term(step_test),
        agent=replace(
            task.agent,
            horizon=16,
            iterations=max(600, 2 * task.agent.iterations),
            hidden=(192, 96),
            gamma=0.975,
            lam=0.8,
            schedule="linear",
            eval_every=None,
        ),
    )
