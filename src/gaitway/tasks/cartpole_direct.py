"""The cart and pole, written by hand in torch. It runs on any device."""

import torch
from gymnasium import spaces
from torch import Tensor

from gaitway.config import Agent
from gaitway.env import DirectEnv, Observations
from gaitway.env.timing import substeps_in
from gaitway.managers import DirectTask
from gaitway.rows import put

# Without the entropy bonus the cart stays so near the centre that the policy forgets the rest.
AGENT = Agent(
    iterations=60, horizon=48, hidden=(32, 32), initial_std=0.5, entropy=0.005, target_kl=0.008
)

_GRAVITY, _CART_MASS, _POLE_MASS, _HALF_LENGTH = 9.81, 1.0, 0.1, 0.5


class CartpoleDirect(DirectEnv):
    """A thin rod hinged on a cart. `force` is in N per unit of action.

    The cart starts within `offset` of the centre; the angle and both speeds within `jitter` of 0.
    """

    use_threads = False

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
        jitter: float = 0.2,
        offset: float = 1.5,
    ) -> None:
        super().__init__(
            num_envs,
            device,
            seed,
            control_dt=control_dt,
            episode_seconds=episode_seconds,
            action_space=spaces.Box(-1.0, 1.0, (1,)),
        )
        self.physics_dt, self.substeps = physics_dt, substeps_in(control_dt, physics_dt)
        self.force, self.spread = force, self.tensor([offset, jitter, jitter, jitter])
        self.state = self.buffer("state", 4, lasting=True)
        self.x, self.angle, self.speed, self.spin = self.state.unbind(1)
        self.reward_weights = self.tensor([[1.0], [-1.0], [-0.1], [-0.01]]) * control_dt

    def start(self, mask: Tensor) -> None:
        put(self.state, mask, self.random.uniform(-self.spread, self.spread, 4))

    def advance(self, action: Tensor) -> None:
        mass = _CART_MASS + _POLE_MASS
        lever = _POLE_MASS * _HALF_LENGTH / mass
        push = action[:, 0] * (self.force / mass)
        for _ in range(self.substeps):
            sin, cos = self.angle.sin(), self.angle.cos()
            drive = push.addcmul(self.spin.square(), sin, value=lever)
            turn = (_GRAVITY * sin - cos * drive) / (_HALF_LENGTH * 4 / 3 - lever * cos.square())
            self.speed.add_(drive.addcmul_(turn, cos, value=-lever), alpha=self.physics_dt)
            self.spin.add_(turn, alpha=self.physics_dt)
            self.x.add_(self.speed, alpha=self.physics_dt)
            self.angle.add_(self.spin, alpha=self.physics_dt)

    def observe(self) -> Observations:
        return {"policy": self.state}

    def rewards(self) -> dict[str, Tensor]:
        x, angle, speed, spin = self.state.square().unbind(1)
        return {"alive": self.all_rows, "upright": angle, "centred": x, "calm": speed + spin}

    def terminations(self) -> dict[str, Tensor]:
        return {"fell": self.angle.abs() > 0.8, "off_rail": self.x.abs() > 2.4}


def cartpole_direct() -> DirectTask:
    """The same task as `cartpole`, with no simulator."""
    return DirectTask(CartpoleDirect, agent=AGENT)
