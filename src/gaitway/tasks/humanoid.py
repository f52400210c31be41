"""Gymnasium's Humanoid-v5, declared from terms."""

from gaitway import terms
from gaitway.config import Term
from gaitway.managers import Events, Metric, Reward, Task
from gaitway.sim import Robot, StepRecord
from gaitway.tasks.humanoid_direct import AGENT, DT, FILE, GEARS, HEALTHY, SEEN, SOLVED


def humanoid() -> Task:
    """Run forward. Solved when an episode covers 15 m on average."""
    recorded = {field: Term(terms.recorded, field=field, skip=skip) for field, skip in SEEN.items()}
    return Task(
        physics_dt=DT / 5,
        control_dt=DT,
        episode_seconds=15.0,
        robot=Term(Robot, file=FILE),
        sensors={"record": Term(StepRecord, fields=("subtree_com", *SEEN))},
        actions={"motors": Term(terms.QfTerm, joints=tuple(GEARS), scale=GEARS, bound=0.4)},
        observations={"policy": {"qpos": Term(terms.qpos, skip=2), "qvel": terms.qvel} | recorded},
        rewards={  # Gymnasium's weights are per step, and ours per second
            "forward": Reward(1.25 / DT, terms.forward_speed),
            "healthy": Reward(5 / DT, terms.height_within, heights=HEALTHY),
            "control": Reward(-0.1 / DT, terms.action_l2),
            "contact": Reward(-5e-7 / DT, terms.contact_force_l2, most=10 / 5e-7),
        },
        terminations={"unhealthy": Term(terms.height_outside, heights=HEALTHY)},
        events=Events(reset={"noise": Term(terms.reset_with_noise, pos=0.01, vel=0.01)}),
        metrics={"distance": Metric(terms.forward_distance, over="last")},
        solved=SOLVED,
        agent=AGENT,
    )
