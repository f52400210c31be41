"""Local stand-ins for the assets that Isaac Lab's stock tasks would fetch."""

import os
from pathlib import Path

_BODY = """
    def Xform "{name}" (prepend apiSchemas = ["PhysicsRigidBodyAPI", "PhysicsMassAPI"])
    {{
        double3 xformOp:translate = (0, 0, {height})
        uniform token[] xformOpOrder = ["xformOp:translate"]
        float physics:mass = {mass}
        point3f physics:centerOfMass = (0, 0, {centre})
        float3 physics:diagonalInertia = (0.08, 0.08, 0.01)
    }}"""
_JOINT = """
    def Physics{kind}Joint "{name}" (prepend apiSchemas = ["PhysicsDriveAPI:{drive}"])
    {{
        rel physics:body0 = </robot/{parent}>
        rel physics:body1 = </robot/{child}>
        uniform token physics:axis = "{axis}"
        point3f physics:localPos0 = (0, 0, {height})
        {limits}
    }}"""
_ROBOT = """#usda 1.0
(
    defaultPrim = "robot"
    metersPerUnit = 1
    upAxis = "Z"
)

def Xform "robot" (prepend apiSchemas = ["PhysicsArticulationRootAPI"])
{{{parts}
    def PhysicsFixedJoint "anchor"
    {{
        rel physics:body1 = </robot/slider>
    }}
}}
"""


def go_offline(folder):
    """Before Isaac Lab is imported: any stock asset that is still named is then a missing file."""
    for variable in "ISAACSIM_ASSET_ROOT", "NEWTON_ASSET_DIR":
        os.environ[variable] = str(folder)


def write_cartpole(folder, double=False):
    """A 1 kg cart on a rail of 8 m, with one or two rods of 1 kg and 1 m."""
    hinge = {"kind": "Revolute", "drive": "angular", "axis": "X", "limits": ""}
    limits = "float physics:lowerLimit = -4\n        float physics:upperLimit = 4"
    rail = {"kind": "Prismatic", "drive": "linear", "axis": "Y", "limits": limits}
    parts = [
        _BODY.format(name="slider", height=0, mass=1, centre=0),
        _BODY.format(name="cart", height=0, mass=1, centre=0),
        _BODY.format(name="pole", height=0, mass=1, centre=0.5),
        _JOINT.format(name="slider_to_cart", parent="slider", child="cart", height=0, **rail),
        _JOINT.format(name="cart_to_pole", parent="cart", child="pole", height=0, **hinge),
    ]
    if double:
        parts += [
            _BODY.format(name="pendulum", height=1, mass=1, centre=0.5),
            _JOINT.format(
                name="pole_to_pendulum", parent="pole", child="pendulum", height=1, **hinge
            ),
        ]
    file = Path(folder) / ("pendulum.usda" if double else "cartpole.usda")
    file.write_text(_ROBOT.format(parts="".join(parts)), encoding="utf-8")
    return file


def local_settings(task, folder):
    """The settings that make one of the stock cartpole or pendulum tasks local."""
    robot = "cartpole" if task == "Isaac-Cartpole-Direct" else "robot"
    return {
        "env.scene.ground": None,
        f"env.scene.{robot}.spawn.usd_path": str(write_cartpole(folder, "Pendulum" in task)),
        "env.sim.save_logs_to_file": False,
    }
