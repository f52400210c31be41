"""The variants of Isaac Lab's envs whose terms are Warp kernels."""

from typing import Any

import warp
from torch import Tensor

from gaitway.env import Observations
from gaitway.sources.base import Advance
from gaitway.sources.isaaclab.envs import IsaacEnv, ManagerEnv


class WarpManagerEnv(ManagerEnv):
    can_reset_alike = False

    def capture(self) -> Observations:
        """Warp's noise comes from a state in each env, and torch does not see it written."""
        random = warp.to_torch(self._bare.rng_state_wp)
        before = random.clone()
        captured = super().capture()
        random.copy_(before)
        return captured


class WarpDirectEnv(IsaacEnv):
    """Its reset is masked, runs in every step, and on a GPU is part of a graph. So is the capture.

    The task's `_get_observations` must write nothing but the observation.
    """

    def prepare(self) -> Any:
        self._final = self._bare.torch_obs_buf.clone()
        self._copy = [warp.from_torch(x) for x in (self._final, self._bare.torch_obs_buf)]
        self._bare._graph_cache.invalidate()  # one recorded before now would capture nothing
        return super().prepare()

    def capture(self) -> Observations:
        self._bare._get_observations()
        warp.copy(*self._copy)
        return {"policy": self._final}

    def advance(self, action: Tensor) -> Advance:
        step = self.hooked(action.contiguous(), lambda rows: self.capture())
        self._first, self._captured = step.final_obs, step.terminated | step.truncated
        ended = self._captured.view(-1, *[1] * (self._final.dim() - 1))
        return step._replace(final_obs={"policy": self._final.where(ended, self._first["policy"])})

    def reset_rows(self, mask: Tensor) -> Observations:
        bare = self._bare
        bare._reset_idx(warp.from_torch(mask))
        bare.scene.write_data_to_sim()
        return self.capture()
