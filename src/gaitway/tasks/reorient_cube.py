"""Turning a cube in a hand."""

from pathlib import Path

from gaitway import terms
from gaitway.config import Agent, Term
from gaitway.managers import Events, Metric, Reward, Task
from gaitway.sim import Physics, Robot, Shape

_HALF_WIDTH, _JITTER = 0.025, (-0.01, 0.01)


def reorient_cube() -> Task:
    """Turn a cube to one orientation after another. Solved at 10 goals an episode, on average."""
    sensed = {
        "joint_pos": terms.joint_pos,
        "cube_pos": Term(terms.position, of="cube"),
        "cube_axes": Term(terms.object_axes, object="cube"),
        "to_goal": terms.goal_rotation,
        "last_action": terms.last_action,
    }
    privileged = {
        "joint_vel": terms.joint_vel,
        "cube_vel": Term(terms.object_vel, object="cube"),
        "error": terms.orientation_error,
    }
    return Task(
        physics_dt=0.01,
        control_dt=0.05,
        episode_seconds=15.0,
        robot=Term(Robot, file=Path(__file__).with_name("hand.xml")),
        physics=Physics(iterations=10, tolerance=1e-4, disable=("island",), max_speed=500.0),
        objects={"cube": Term(Shape, size=_HALF_WIDTH, pos=(0.0, 0.0, _HALF_WIDTH), friction=0.8)},
        actions={"fingers": Term(terms.QposNormalizedTerm, smoothing=0.5)},
        commands={"goal": Term(terms.OrientationGoal, object="cube")},
        observations={"policy": sensed, "critic": sensed | privileged},
        rewards={
            "progress": Reward(1.0, terms.orientation_progress),
            "reached": Reward(40.0, terms.orientation_reached),
            "dropped": Reward(-100.0, terms.object_strayed, object="cube", radius=0.1),
            "effort": Reward(-0.01, terms.action_l2),
        },
        terminations={"dropped": Term(terms.object_strayed, object="cube", radius=0.1)},
        events=Events(
            reset={
                "cube": Term(
                    terms.reset_object, object="cube", x=_JITTER, y=_JITTER, yaw=(-3.1416, 3.1416)
                )
            }
        ),
        metrics={"goals": Metric(terms.orientation_reached, over="sum")},
        solved=Term(terms.metric_reaches, metric="goals", least=10.0),
        agent=Agent(
            num_envs=1024,
            horizon=16,
            iterations=1400,
            minibatches=8,
            schedule="linear",
            hidden=(256, 128),
            initial_std=0.7,
            gamma=0.95,
            lam=0.8,
            target_kl=0.03,
        ),
    )
