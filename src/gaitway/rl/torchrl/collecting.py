"""What gaitway's loops on TorchRL share: its collector."""

import inspect
from abc import abstractmethod
from typing import Any, ClassVar

from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector

from gaitway.config import suggest
from gaitway.errors import InputError
from gaitway.rl.outside import OutsideTrainer
from gaitway.rl.torchrl.adapter import TorchRLWrapper


class Collecting(OutsideTrainer):
    """Its native settings are the keywords of the loss."""

    library, title = "torchrl", "TorchRL"
    decided: ClassVar[dict[str, str]] = {"gamma": "it is agent.gamma"}

    @abstractmethod
    def build_modules(self) -> tuple[TensorDictModule, int]:
        """Returns the policy that acts, and the steps of each env in a batch."""

    def build_learner(self) -> None:
        self.adapter = TorchRLWrapper(self.view, self.device)
        acting, steps = self.build_modules()
        self.collector = Collector(
            self.adapter,
            acting,
            frames_per_batch=steps * self.env.num_envs,
            total_frames=-1,
            trust_policy=True,
            track_traj_ids=False,
            auto_register_policy_transforms=False,
        )
        self._batches = iter(self.collector)

    def loss_settings(self, loss: Any, translated: dict[str, Any]) -> dict[str, Any]:
        """Some losses take any keyword, and pass over a misspelt one."""
        settings, known = self.settings(translated), inspect.signature(loss.__init__).parameters
        for name in settings.keys() - known.keys():
            hint = suggest(name, list(known)[3:-1], "settings")
            raise InputError(f"agent.torchrl.{name}: is no setting of {loss.__name__}. {hint}")
        return settings

    def close(self) -> None:
        self.collector.shutdown()
