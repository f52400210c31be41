"""Gymnasium's Humanoid-v5, as a direct env."""

import torch
from torch import Tensor

from gaitway import terms
from gaitway.config import Agent, Term
from gaitway.env import Observations
from gaitway.managers import DirectTask
from gaitway.sim import Physics
from gaitway.tasks.runner import MODELS, Runner

_LEG = {"hip_x": 100.0, "hip_z": 100.0, "hip_y": 300.0, "knee": 200.0}
_ARM = dict.fromkeys(("shoulder1", "shoulder2", "elbow"), 25.0)

FILE, DT, HEALTHY = MODELS / "humanoid.xml", 0.015, (1.0, 2.0)
GEARS = {f"abdomen_{axis}": 100.0 for axis in "yzx"} | {
    f"{side}_{joint}": gear
    for limb in (_LEG, _ARM)
    for side in ("right", "left")
    for joint, gear in limb.items()
}
SEEN = {"cinert": 1, "cvel": 1, "qfrc_actuator": 6, "cfrc_ext": 1}
"""The recorded fields in the observation, and how many bodies or coordinates each leaves out."""
SOLVED = Term(terms.metric_reaches, metric="distance", least=15.0, episodes=64)
AGENT = Agent(
    num_envs=256,
    horizon=32,
    iterations=1100,
    hidden=(128, 128),
    initial_std=0.2,
    gamma=0.985,
    lam=0.9,
    target_kl=0.04,
    schedule="linear",
    eval_every=None,
)
_AS_THE_FILE = Physics()


class HumanoidDirect(Runner):
    """Two legs and two arms, with seventeen motors."""

    file, gears, bound, heights, fields = FILE, GEARS, 0.4, HEALTHY, ("subtree_com", *SEEN)

    def __init__(
        self,
        num_envs: int,
        device: str | torch.device = "cpu",
        seed: int = 0,
        *,
        physics_dt: float = DT / 5,
        control_dt: float = DT,
        episode_seconds: float = 15.0,
        physics: Physics = _AS_THE_FILE,
    ) -> None:
        super().__init__(num_envs, device, seed, physics_dt, control_dt, episode_seconds, physics)

    def start(self, mask: Tensor) -> None:
        self.scene.reset(mask)
        terms.reset_with_noise(self, mask, pos=0.01, vel=0.01)

    def observe(self) -> Observations:
        state = self.scene.read("qpos")[:, 2:], self.scene.read("qvel")
        seen = (self.record.read(name)[:, skip:].float().flatten(1) for name, skip in SEEN.items())
        return {"policy": torch.cat([*state, *seen], 1)}

    def rewards(self) -> dict[str, Tensor]:
        contacts = self.record.read("cfrc_ext").square().sum((1, 2))
        return {
            "forward": 1.25 * self.record.moved("subtree_com")[:, 0, 0] / self.step_dt,
            "healthy": 5.0 * self.is_healthy(),
            "control": -0.1 * self.action.square().sum(1),
            "contact": -(5e-7 * contacts).clamp_(max=10),
        }


def humanoid_direct() -> DirectTask:
    """The same task as `humanoid`."""
    return DirectTask(HumanoidDirect, solved=SOLVED, agent=AGENT)
