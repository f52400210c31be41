"""What Isaac Lab's and mjlab's envs have in common."""

from typing import Any

import torch
from torch import Tensor

from gaitway.env.tree import tree_map
from gaitway.sources.base import SourceEnv

DECIDED = {
    "scene.num_envs": "it is --num-envs",
    "sim.device": "it is --sim-device",
    "seed": "it is --seed",
}


class ManagedEnv(SourceEnv):
    """Steps go through whatever wrappers `env` has."""

    def __init__(self, env: Any) -> None:
        self.inner, bare = env, env.unwrapped
        self.num_envs, self.step_dt = bare.num_envs, bare.step_dt
        self.device = torch.empty(0, device=bare.device).device
        self.max_episode_length = int(bare.max_episode_length)
        self.cfg, self.is_finite_horizon = bare.cfg, bare.cfg.is_finite_horizon
        self.render_mode = getattr(bare, "render_mode", None)

    def note_log(self, log: dict[str, Any]) -> None:
        self.logged = tree_map(
            lambda value: value.clone() if isinstance(value, Tensor) else value, log
        )

    def progress(self) -> dict[str, Tensor]:
        """With the counter that curricula go by."""
        return super().progress() | {"counter": torch.tensor(self.unwrapped.common_step_counter)}

    def resume(self, progress: dict[str, Tensor]) -> None:
        self.unwrapped.common_step_counter = int(progress["counter"])
        super().resume(progress)

    def render(self) -> Any:
        return self.inner.render()
