"""Gymnasium's Ant-v5, declared from terms."""

from gaitway import terms
from gaitway.config import Term
from gaitway.managers import Events, Metric, Observation, Reward, Task
from gaitway.sim import Robot, StepRecord
from gaitway.tasks.ant_direct import AGENT, DT, FILE, GEARS, HEALTHY, SOLVED


def ant() -> Task:
    """Run forward. Solved when an episode covers 100 m on average."""
    return Task(
        physics_dt=DT / 5,
        control_dt=DT,
        episode_seconds=50.0,
        robot=Term(Robot, file=FILE),
        sensors={"record": Term(StepRecord, fields=("xpos", "cfrc_ext"))},
        actions={"motors": Term(terms.QfTerm, joints=tuple(GEARS), scale=GEARS)},
        observations={
            "policy": {
                "qpos": Term(terms.qpos, skip=2),
                "qvel": terms.qvel,
                "cfrc_ext": Observation(terms.recorded, field="cfrc_ext", skip=1, clip=1.0),
            }
        },
        rewards={  # Gymnasium's weights are per step, and ours per second
            "forward": Reward(1 / DT, terms.forward_speed, body="torso"),
            "healthy": Reward(1 / DT, terms.height_within, heights=HEALTHY),
            "control": Reward(-0.5 / DT, terms.action_l2),
            "contact": Reward(-5e-4 / DT, terms.contact_force_l2, clip=1.0),
        },
        terminations={"unhealthy": Term(terms.height_outside, heights=HEALTHY)},
        events=Events(reset={"noise": Term(terms.reset_with_noise, pos=0.1, vel_std=0.1)}),
        metrics={"distance": Metric(terms.forward_distance, over="last")},
        solved=SOLVED,
        agent=AGENT,
    )
