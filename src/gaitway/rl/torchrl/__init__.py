"""TorchRL 0.15: `pip install "gaitway[torchrl]"`."""

from gaitway.rl.torchrl.adapter import TorchRLWrapper

__all__ = ["TorchRLWrapper"]
