"""What gaitway's loops on TorchRL share: its collector."""

from abc import abstractmethod

from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector

from gaitway.rl.outside import OutsideTrainer
from gaitway.rl.torchrl.adapter import TorchRLWrapper


class Collecting(OutsideTrainer):
    """Its native settings are the keywords of the loss."""

    library, title = "torchrl", "TorchRL"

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

    def close(self) -> None:
        self.collector.shutdown()
