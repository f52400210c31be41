"""Robots, sensors and scenes, on batched MuJoCo physics."""

from gaitway.sim.arm import Arm
from gaitway.sim.biped import Biped
from gaitway.sim.camera import Camera
from gaitway.sim.contact import ContactSensor
from gaitway.sim.frames import FrameStack
from gaitway.sim.legged import Legged
from gaitway.sim.objects import Floor, SceneObject, Shape
from gaitway.sim.physics import Physics
from gaitway.sim.quadruped import Quadruped
from gaitway.sim.record import StepRecord
from gaitway.sim.robot import Robot
from gaitway.sim.scene import Scene
from gaitway.sim.terrain import Terrain

__all__ = [
    "Arm",
    "Biped",
    "Camera",
    "ContactSensor",
    "Floor",
    "FrameStack",
    "Legged",
    "Physics",
    "Quadruped",
    "Robot",
    "Scene",
    "SceneObject",
    "Shape",
    "StepRecord",
    "Terrain",
]
