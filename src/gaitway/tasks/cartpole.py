"""The cart and pole, declared from terms."""

from pathlib import Path

from gaitway import terms
from gaitway.config import Term
from gaitway.managers import Events, Reward, Task
from gaitway.sim import Physics, Robot
from gaitway.tasks.cartpole_direct import AGENT

_JITTER = (-0.2, 0.2)


def cartpole() -> Task:
    """Keep a pole upright by pushing its cart. Solved when 95% of episodes last their 10 s."""
    return Task(
        physics_dt=0.01,
        control_dt=0.02,
        episode_seconds=10.0,
        robot=Term(Robot, file=Path(__file__).with_name("cartpole.xml")),
        physics=Physics(disable=("constraint", "island")),
        actions={"push": Term(terms.QfTerm, joints="slider", scale=20.0)},
        observations={"policy": {"joint_pos": terms.joint_pos, "joint_vel": terms.joint_vel}},
        rewards={
            "alive": Reward(1.0, terms.is_alive),
            "upright": Reward(-1.0, terms.joint_deviation_l2, joints="hinge"),
            "centred": Reward(-0.1, terms.joint_deviation_l2, joints="slider"),
            "calm": Reward(-0.01, terms.joint_vel_l2),
        },
        terminations={
            "fell": Term(terms.joint_beyond, joints="hinge", limit=0.8),
            "off_rail": Term(terms.joint_beyond, joints="slider", limit=2.4),
        },
        events=Events(
            reset={
                "cart": Term(
                    terms.reset_joints_by_offset, joints="slider", pos=(-1.5, 1.5), vel=_JITTER
                ),
                "pole": Term(
                    terms.reset_joints_by_offset, joints="hinge", pos=_JITTER, vel=_JITTER
                ),
            }
        ),
        agent=AGENT,
    )
