"""Robots, sensors and scenes, on batched MuJoCo physics."""

from gaitway.sim.arm import Arm
from gaitway.sim.contact import ContactSensor
from gaitway.sim.objects import Floor, SceneObject, Shape
from gaitway.sim.physics import Physics
from gaitway.sim.quadruped import Quadruped
from gaitway.sim.record import StepRecord
from gaitway.sim.robot import Robot
from gaitway.sim.scene import Scene

__all__ = [
    "Arm",
    "ContactSensor",
    "Floor",
    "Physics",
    "Quadruped",
    "Robot",
    "Scene",
    "SceneObject",
    "Shape",
    "StepRecord",
]
