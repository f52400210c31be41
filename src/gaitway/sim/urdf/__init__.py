"""URDF files, as ROS and CAD exporters write them."""

from gaitway.sim.urdf.build import build_spec
from gaitway.sim.urdf.document import read_urdf

__all__ = ["build_spec", "read_urdf"]
