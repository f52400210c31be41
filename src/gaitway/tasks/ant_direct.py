"""Gymnasium's Ant-v5, as a direct env."""

import torch
from torch import Tensor

from gaitway import terms
from gaitway.config import Agent, Term
from gaitway.env import Observations
from gaitway.managers import DirectTask
from gaitway.sim import Physics
from gaitway.tasks.runner import MODELS, Runner

FILE, DT, HEALTHY = MODELS / "ant.xml", 0.05, (0.2, 1.0)
GEARS = {f"{joint}_{leg}": 150.0 for leg in (4, 1, 2, 3) for joint in ("hip", "ankle")}
SOLVED = Term(terms.metric_reaches, metric="distance", least=100.0, episodes=64)
AGENT = Agent(
    num_envs=256,
    horizon=16,
    iterations=1000,
    hidden=(128, 64),
    initial_std=0.3,
    epochs=5,
    gamma=0.97,
    lam=0.8,
    target_kl=0.03,
    schedule="linear",
    eval_every=None,
)
_AS_THE_FILE = Physics()


class AntDirect(Runner):
    """Four legs, with eight motors."""

    file, gears, bound, heights, fields = FILE, GEARS, 1.0, HEALTHY, ("xpos", "cfrc_ext")

    def __init__(
        self,
        num_envs: int,
        device: str | torch.device = "cpu",
        seed: int = 0,
        *,
        physics_dt: float = DT / 5,
        control_dt: float = DT,
        episode_seconds: float = 50.0,
        physics: Physics = _AS_THE_FILE,
    ) -> None:
        super().__init__(num_envs, device, seed, physics_dt, control_dt, episode_seconds, physics)

    def start(self, mask: Tensor) -> None:
        self.scene.reset(mask)
        terms.reset_with_noise(self, mask, pos=0.1, vel_std=0.1)

    def contacts(self) -> Tensor:
        return self.record.read("cfrc_ext")[:, 1:].float().flatten(1).clamp(-1, 1)

    def observe(self) -> Observations:
        state = self.scene.read("qpos")[:, 2:], self.scene.read("qvel")
        return {"policy": torch.cat([*state, self.contacts()], 1)}

    def rewards(self) -> dict[str, Tensor]:
        return {
            "forward": self.record.moved("xpos")[:, 1, 0] / self.step_dt,
            "healthy": self.is_healthy(),
            "control": -0.5 * self.action.square().sum(1),
            "contact": -5e-4 * self.contacts().square_().sum(1),
        }


def ant_direct() -> DirectTask:
    """The same task as `ant`."""
    return DirectTask(AntDirect, solved=SOLVED, agent=AGENT)
