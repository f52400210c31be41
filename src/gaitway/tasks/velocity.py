"""Walking at a commanded velocity, on any quadruped or biped."""

from dataclasses import replace
from pathlib import Path

from gaitway import terms
from gaitway.config import Agent, Term
from gaitway.config.values import expand_path
from gaitway.managers import Events, Interval, Reward, Task
from gaitway.sim import Biped, Physics, Quadruped
from gaitway.sim.anatomy import count_legs
from gaitway.sim.legged import LEGS
from gaitway.sim.robot import ACTUATED
from gaitway.tasks.walk_test import walk_test

OWN_ROBOT = Path(__file__).with_name("quadruped.xml")

_WITH_KFAC = Agent(
    num_envs=256,
    horizon=6,
    iterations=200,
    hidden=(128, 64),
    initial_std=1.3,
    epochs=3,
    minibatches=2,
    gamma=0.93,
    lam=0.5,
    clip=0.3,
    optimizer="kfac",
    learning_rate=5e-3,
    target_kl=0.12,
    schedule="linear",
    eval_every=400,
)


def velocity(robot: Path | str = OWN_ROBOT, learner: str = "") -> Task:
    """Walk at a commanded velocity. Solved when the exported controller passes the walk test.

    The agent's settings suit any PPO or, if `learner` is "gaitway/ppo", that one alone.
    """
    task = _on_four_legs(robot)
    if robot != OWN_ROBOT and count_legs(expand_path(robot)) == 2:
        return _on_two_legs(task, robot)
    return replace(task, agent=_WITH_KFAC) if learner == "gaitway/ppo" else task


def _on_four_legs(robot: Path | str) -> Task:
    sensed = {
        "base_ang_vel": terms.base_ang_vel,
        "projected_gravity": terms.projected_gravity,
        "command": Term(terms.generated_commands, command="velocity"),
        "joint_pos": Term(terms.joint_pos, joints=ACTUATED),
        "joint_vel": Term(terms.joint_vel, joints=ACTUATED),
        "last_action": terms.last_action,
        "gait_phase": terms.gait_phase,
    }
    privileged = {"base_lin_vel": terms.base_lin_vel, "base_height": terms.base_height}
    return Task(
        physics_dt=0.01,
        control_dt=0.02,
        episode_seconds=10.0,
        robot=Term(Quadruped, file=robot),
        physics=Physics(
            integrator="discrete",
            iterations=20,
            ls_iterations=20,
            tolerance=1e-2,
            noslip_iterations=0,
            disable=("island",),
            max_speed=200.0,
        ),
        actions={"legs": Term(terms.LegTargets)},
        commands={"velocity": Term(terms.UniformVelocityCommand), "gait": Term(terms.GaitClock)},
        observations={"policy": sensed, "critic": privileged | sensed},
        rewards={
            "alive": Reward(4.0, terms.is_alive),
            "velocity_error": Reward(-2.5, terms.lin_vel_xy_error),
            "yaw_rate_error": Reward(-1.0, terms.ang_vel_z_error),
            "trot": Reward(2.5, terms.trot),
            "level": Reward(-4.0, terms.flat_orientation_l2),
            "height": Reward(-4.0, terms.base_height_l2),
            "wobble": Reward(-0.02, terms.ang_vel_xy_l2),
            "posture": Reward(-0.1, terms.joint_deviation_l2),
            "smooth": Reward(-0.005, terms.action_rate_l2),
        },
        terminations={
            "tilted": Term(terms.bad_orientation, limit=0.8),
            "low": Term(terms.base_too_low, share=0.55),
        },
        events=Events(
            reset={
                "joints": Term(terms.reset_joints_by_offset, pos=(-0.1, 0.1)),
            },
        ),
        solved=Term(walk_test),
        agent=Agent(
            num_envs=512,
            horizon=12,
            iterations=150,
            hidden=(128, 64),
            epochs=4,
            minibatches=6,
            gamma=0.93,
            lam=0.5,
            clip=0.3,
            target_kl=0.06,
        ),
    )


def _on_two_legs(task: Task, robot: Path | str) -> Task:
    """The policy moves the legs, and the drives hold the rest in the default pose."""
    push = Interval((2.0, 5.0), terms.push_by_setting_velocity, vx=(-0.3, 0.3), vy=(-0.3, 0.3))
    return replace(
        task,
        robot=Term(Biped, file=robot),
        actions={"legs": Term(terms.LegTargets, joints=LEGS)},
        rewards=task.rewards
        | {
            "alive": Reward(3.0, terms.is_alive),
            "velocity_error": Reward(-3.0, terms.lin_vel_xy_error),
            "yaw_rate_error": Reward(-1.5, terms.ang_vel_z_error),
            "trot": Reward(6.0, terms.trot, lift=0.1),
            "height": Reward(-20.0, terms.base_height_l2),
            "wobble": Reward(-0.05, terms.ang_vel_xy_l2),
            "posture": Reward(-0.3, terms.joint_deviation_l2, joints=LEGS),
            "feet_apart": Reward(-2.0, terms.feet_apart),
        },
        terminations=task.terminations | {"low": Term(terms.base_too_low, share=0.7)},
        # Recovering from these leaves a margin for what training simplifies.
        events=replace(task.events, interval={"push": push}),
        agent=replace(
            task.agent,
            horizon=16,
            iterations=900,
            hidden=(192, 96),
            gamma=0.965,
            lam=0.7,
            target_kl=0.05,
            schedule="linear",
            eval_every=None,
        ),
    )
