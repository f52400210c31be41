"""Walking and standing on a robot that is not quite the one in the file."""

from dataclasses import replace
from pathlib import Path

from gaitway import terms
from gaitway.config import Term
from gaitway.managers import Events, Interval, Observation, Reward, Task
from gaitway.tasks.robust_test import robust_test
from gaitway.tasks.velocity import OWN_ROBOT, velocity

_NOISE = {"base_ang_vel": 0.15, "projected_gravity": 0.03, "joint_pos": 0.01, "joint_vel": 0.8}


def velocity_robust(robot: Path | str = OWN_ROBOT) -> Task:
    """`velocity`, randomised. Solved when it passes the walk test under each of four hardships."""
    task = velocity(robot)
    sensed, trot = dict(task.observations["policy"]), task.rewards["trot"]
    for name, noise in _NOISE.items():
        term = sensed[name] if isinstance(sensed[name], Term) else Term(sensed[name])
        sensed[name] = Observation(term.func, **term.values, noise=noise)
    return replace(
        task,
        commands=task.commands | {"velocity": Term(terms.UniformVelocityCommand, standing=0.2)},
        observations=task.observations | {"policy": sensed},
        rewards=task.rewards
        | {
            "trot": trot.replace(weight=max(4.0, trot["weight"]), rest_with="velocity"),
            "still": Reward(-0.5, terms.motion_at_rest),
        },
        events=Events(
            # What follows from a mass is dear to work out, so each env keeps its own.
            startup={
                "mass": Term(terms.randomize_mass, together=(0.85, 1.3), scale=(0.9, 1.1)),
                "com": Term(terms.randomize_com, x=(-0.03, 0.03), y=(-0.015, 0.015)),
                "friction": Term(terms.randomize_friction, friction=(0.35, 1.25)),
                "gains": Term(terms.randomize_gains, stiffness=(0.9, 1.1), damping=(0.8, 1.2)),
                "strength": Term(terms.randomize_motor_strength, scale=(0.9, 1.1)),
            },
            reset=task.events.reset
            | {
                "encoders": Term(terms.randomize_encoder_bias, bias=(-0.02, 0.02)),
                "latency": Term(terms.randomize_latency, latency=(0.0, 0.03)),
            },
            interval={
                "push": Interval(
                    (2.0, 5.0), terms.push_by_setting_velocity, vx=(-0.6, 0.6), vy=(-0.6, 0.6)
                )
            },
        ),
        solved=Term(robust_test),
        agent=replace(
            task.agent,
            iterations=max(600, 2 * task.agent.iterations),
            gamma=max(0.96, task.agent.gamma),
            lam=max(0.7, task.agent.lam),
            schedule="linear",
            eval_every=None,
        ),
    )
