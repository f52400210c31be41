"""Isaac Lab's envs. Its env classes are not imported before the simulator has been launched."""

from gaitway.sources.isaaclab.envs import wrap
from gaitway.sources.isaaclab.tasks import make, registered

__all__ = ["make", "registered", "wrap"]
