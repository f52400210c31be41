"""A cart with a double pendulum and two agents, written by hand in torch. It runs on any device."""

import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.config import Agent
from gaitway.env import MultiAgentEnv
from gaitway.env.timing import substeps_in
from gaitway.managers import DirectTask
from gaitway.rows import put

AGENT = Agent(iterations=60, horizon=48, hidden=(32, 32), initial_std=0.5, target_kl=0.008)

_GRAVITY, _CART_MASS, _ROD_MASS, _LENGTH = 9.81, 1.0, 0.1, 1.0
_MASS = _CART_MASS + 2 * _ROD_MASS
# With both angles from the vertical. The pole carries the pendulum's mass at its tip.
_POLE_MOMENT, _PENDULUM_MOMENT = _ROD_MASS * _LENGTH * 3 / 2, _ROD_MASS * _LENGTH / 2
_POLE_INERTIA, _PENDULUM_INERTIA = _ROD_MASS * _LENGTH**2 * 4 / 3, _ROD_MASS * _LENGTH**2 / 3
_COUPLING = _PENDULUM_MOMENT * _LENGTH


class PendulumMultiAgent(MultiAgentEnv):
    """Two thin rods: the pole is hinged on a cart, and the pendulum on the pole's tip.

    The agent "cart" pushes with `force` N per unit of action, and does not see the pendulum. The
    agent "pendulum" turns the upper joint with `torque` N m, and does not see the cart. The cart
    starts within `offset` of the centre; both angles and all speeds within `jitter` of 0.
    """

    def __init__(
        self,
        num_envs: int,
        device: str | torch.device = "cpu",
        seed: int = 0,
        *,
        physics_dt: float = 0.01,
        control_dt: float = 0.02,
        episode_seconds: float = 10.0,
        force: float = 20.0,
        torque: float = 0.5,
        jitter: float = 0.1,
        offset: float = 1.0,
    ) -> None:
        super().__init__(
            num_envs,
            device,
            seed,
            control_dt=control_dt,
            episode_seconds=episode_seconds,
            action_spaces={agent: spaces.Box(-1.0, 1.0, (1,)) for agent in ("cart", "pendulum")},
        )
        self.physics_dt, self.substeps = physics_dt, substeps_in(control_dt, physics_dt)
        self.force, self.torque, self.spread = force, torque, self.tensor([offset, *[jitter] * 5])
        self.motion = self.buffer("motion", 6, lasting=True)
        """The cart's position and the rods' angles from the vertical, and then their rates."""
        self.positions, self.speeds = self.motion.split(3, 1)
        self.x, self.pole, self.pendulum = self.positions.unbind(1)
        self.speed, self.pole_spin, self.pendulum_spin = self.speeds.unbind(1)
        weights = [1.0, -1.0, -0.1, -0.01, 1.0, -1.0, -0.01]
        self.reward_weights = self.tensor(weights)[:, None] * control_dt

    def start(self, mask: Tensor) -> None:
        put(self.motion, mask, self.random.uniform(-self.spread, self.spread, 6))

    def advance_agents(self, actions: dict[str, Tensor]) -> None:
        force, torque = actions["cart"][:, 0] * self.force, actions["pendulum"][:, 0] * self.torque
        for _ in range(self.substeps):
            self.speeds.add_(self._accelerations(force, torque), alpha=self.physics_dt)
            self.positions.add_(self.speeds, alpha=self.physics_dt)

    def _accelerations(self, force: Tensor, torque: Tensor) -> Tensor:
        """Lagrange's three equations. The cart's is put into the rods', which leaves two."""
        bend, low, high = self.pole - self.pendulum, self.pole_spin**2, self.pendulum_spin**2
        out_low, out_high = _POLE_MOMENT * self.pole.sin(), _PENDULUM_MOMENT * self.pendulum.sin()
        up_low, up_high = _POLE_MOMENT * self.pole.cos(), _PENDULUM_MOMENT * self.pendulum.cos()
        whirl = _COUPLING * bend.sin()
        push = (force + out_low * low + out_high * high) / _MASS
        on_low = _GRAVITY * out_low - whirl * high - torque - up_low * push
        on_high = _GRAVITY * out_high + whirl * low + torque - up_high * push

        share_low, share_high = up_low / _MASS, up_high / _MASS
        inertia_low = _POLE_INERTIA - up_low * share_low
        inertia_high = _PENDULUM_INERTIA - up_high * share_high
        between = _COUPLING * bend.cos() - up_low * share_high
        determinant = inertia_low * inertia_high - between * between
        turn_low = (inertia_high * on_low - between * on_high) / determinant
        turn_high = (inertia_low * on_high - between * on_low) / determinant
        slide = push - share_low * turn_low - share_high * turn_high
        return torch.stack([slide, turn_low, turn_high]).T

    def observe_agents(self) -> dict[str, Tensor]:
        joint = self.pendulum - self.pole, self.pendulum_spin - self.pole_spin
        return {
            "cart": torch.stack([self.x, self.speed, self.pole, self.pole_spin], 1),
            "pendulum": torch.stack([self.pendulum, *joint], 1),
        }

    def observe_state(self) -> Tensor:
        return self.motion

    def reward_agents(self) -> dict[str, dict[str, Tensor]]:
        x, pole, pendulum, speed, pole_spin, pendulum_spin = self.motion.square().unbind(1)
        alive = self.all_rows
        return {
            "cart": {"alive": alive, "upright": pole, "centred": x, "calm": speed + pole_spin},
            "pendulum": {"alive": alive, "upright": pendulum, "calm": pendulum_spin},
        }

    def terminations(self) -> dict[str, Tensor]:
        fell = torch.maximum(self.pole.abs(), self.pendulum.abs()) > 0.8
        return {"fell": fell, "off_rail": self.x.abs() > 2.4}


def pendulum_multi_agent() -> DirectTask:
    """Solved when both rods stay up, and the cart on its rail, to the end of 95% of episodes."""
    return DirectTask(PendulumMultiAgent, agent=AGENT)
