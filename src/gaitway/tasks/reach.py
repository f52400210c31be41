"""Reaching a point, with any arm."""

from pathlib import Path

from gaitway import terms
from gaitway.config import Agent, Term
from gaitway.managers import Events, Metric, Reward, Task
from gaitway.sim import Arm, Physics
from gaitway.sim.arm import ARM

OWN_ARM = Path(__file__).with_name("arm.xml")


def reach(robot: Path | str = OWN_ARM) -> Task:
    """Bring the end effector to a goal. Solved when 95% of episodes end within 2 cm of it."""
    return Task(
        physics_dt=0.01,
        control_dt=0.05,
        episode_seconds=2.0,
        robot=Term(Arm, file=robot),
        physics=Physics(integrator="implicitfast", disable=("contact", "island")),
        actions={"arm": Term(terms.DeltaQposTerm, joints=ARM, scale=0.25)},
        commands={"goal": Term(terms.ReachableGoal)},
        observations={
            "policy": {
                "joint_pos": Term(terms.joint_pos, joints=ARM),
                "joint_vel": Term(terms.joint_vel, joints=ARM),
                "to_goal": terms.displacement,
            }
        },
        rewards={
            "far": Reward(-4.0, terms.distance),
            "close": Reward(1.0, terms.closeness, std=0.05),
            "calm": Reward(-0.01, terms.joint_vel_l2, joints=ARM),
        },
        events=Events(
            reset={"arm": Term(terms.reset_joints_by_offset, joints=ARM, pos=(-0.2, 0.2))}
        ),
        metrics={
            "success": Metric(terms.within, radius=0.02, over="last"),
            "distance": Metric(terms.distance, over="last"),
        },
        solved=Term(terms.metric_reaches, least=0.95),
        agent=Agent(
            num_envs=512,
            horizon=16,
            iterations=100,
            minibatches=8,
            hidden=(64, 64),
            initial_std=0.5,
            gamma=0.9,
            lam=0.8,
            target_kl=0.03,
        ),
    )
