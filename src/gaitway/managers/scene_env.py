"""The base of envs on MuJoCo physics."""

from typing import Any

from torch import Tensor

from gaitway.env import DirectEnv, Step
from gaitway.sim import Scene
from gaitway.sim.backend import PARAMETERS


class SceneEnv(DirectEnv):
    """A `DirectEnv` whose `__init__` makes a `scene` that it owns, to reset and step by hand.

    Diverged worlds, saved parameters, threads and closing are taken care of.
    """

    scene: Scene
    use_threads = False

    def step(self, action: Tensor) -> Step:
        self._require_open()
        if self.scene.review():
            self.recapture()
        step = super().step(action)
        if self._replayed is not None:
            self.scene.forget()  # a replay has moved the state, and run no Python
        return step

    def ran_out_of_room(self) -> bool:
        return self.scene.backend.ran_out_of_room()

    def _whole_step(self, action: Tensor) -> Step:
        self.scene.forget()
        return super()._whole_step(action)

    def _unwatched(self) -> list[Any]:
        return [*super()._unwatched(), *self.scene.caches()]

    def faults(self) -> dict[str, Tensor]:
        return {"physics": self.scene.diverged}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        # A parameter of the model becomes state when it is first written, which may be mid-run.
        for name in state:
            if name.startswith(PARAMETERS):
                self.scene.backend.parameter(name.removeprefix(PARAMETERS))
        super().load_state_dict(state)

    def restored(self) -> None:
        self.scene.derive(self.all_rows)

    def close(self) -> None:
        if not self._closed:
            super().close()
            self.scene.close()
