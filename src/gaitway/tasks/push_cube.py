"""Pushing a cube to a goal, with any arm."""

from pathlib import Path

from gaitway import terms
from gaitway.config import Agent, Term
from gaitway.managers import Events, Metric, Reward, Task
from gaitway.sim import Arm, Floor, Physics, Shape
from gaitway.sim.arm import ARM
from gaitway.tasks.reach import OWN_ARM

_HALF_WIDTH, _RADIUS, _AREA = 0.025, 0.03, (-0.08, 0.08)


def push_cube(robot: Path | str = OWN_ARM) -> Task:
    """Push a cube to a goal in any direction. Solved when 90% of episodes get it within 3 cm."""
    start = {"x": _AREA, "y": _AREA, "yaw": (-3.1416, 3.1416), "around": "end_effector"}
    return Task(
        physics_dt=0.01,
        control_dt=0.05,
        episode_seconds=5.0,
        robot=Term(Arm, file=robot, ready=(0.5, 0.12)),
        physics=Physics(
            integrator="implicitfast",
            cone="pyramidal",
            iterations=10,
            tolerance=1e-4,
            disable=("island",),
        ),
        objects={
            "table": Term(Floor),
            "cube": Term(Shape, size=_HALF_WIDTH, pos=(0.5, 0.0, _HALF_WIDTH), mass=0.2),
        },
        actions={"arm": Term(terms.DeltaQposTerm, joints=ARM, scale=0.08)},
        commands={"goal": Term(terms.PlanarGoal, object="cube")},
        observations={
            "policy": {
                "joint_pos": Term(terms.joint_pos, joints=ARM),
                "joint_vel": Term(terms.joint_vel, joints=ARM),
                "to_cube": Term(terms.displacement, to="cube"),
                "cube_to_goal": Term(terms.displacement, of="cube"),
                "cube_axes": Term(terms.object_axes, object="cube"),
            }
        },
        rewards={
            "success": Reward(20.0, terms.within, of="cube", radius=_RADIUS),
            "far": Reward(-10.0, terms.distance, of="cube"),
            "behind": Reward(-5.0, terms.push_distance, object="cube"),
            "posture": Reward(-0.05, terms.joint_deviation_l2, joints=ARM),
        },
        terminations={"success": Term(terms.within, of="cube", radius=_RADIUS)},
        events=Events(reset={"cube": Term(terms.reset_object, object="cube", **start)}),
        metrics={"success": Metric(terms.within, of="cube", radius=_RADIUS, over="last")},
        solved=Term(terms.metric_reaches, least=0.9),
        agent=Agent(
            num_envs=512,
            horizon=16,
            iterations=250,
            minibatches=8,
            hidden=(128, 64),
            initial_std=0.7,
            gamma=0.95,
            lam=0.8,
            target_kl=0.03,
        ),
    )
