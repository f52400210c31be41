"""Putting a legged robot on a plane, and leaving only its feet to touch it."""

import mujoco
import numpy as np

from gaitway.errors import InputError

_EVERYTHING = 2**31 - 1  # as a collision mask


def stand_alone(spec: mujoco.MjSpec, base: mujoco.MjsBody) -> str:
    """Leave the robot, free to move, on one plane at height 0. Returns the plane's name."""
    for body in list(spec.worldbody.bodies):
        if body.name != base.name:
            spec.delete(body)
    if not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in base.joints):
        if base.joints:
            raise InputError(f"{base.name} is tied to the world by {base.joints[0].name}")
        # A keyframe's joint angles now come after the base's seven numbers.
        poses = {key.name: [0, 0, 0, 1, 0, 0, 0, *key.qpos] for key in spec.keys if len(key.qpos)}
        for key in list(spec.keys):
            spec.delete(key)
        base.add_freejoint(name=f"{base.name}_free_")
        for name, qpos in poses.items():
            spec.add_key(name=name, qpos=qpos)
    planes = [geom for geom in spec.worldbody.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE]
    floor = planes[0] if planes else _add_floor(spec)
    floor.pos = [0, 0, 0]
    remove_geoms(spec, [geom for geom in spec.worldbody.geoms if geom.name != floor.name])
    return floor.name


def _add_floor(spec: mujoco.MjSpec) -> mujoco.MjsGeom:
    """A plane with MuJoCo's own contact settings, whatever defaults the file has."""
    floor = spec.worldbody.add_geom(name="floor_", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    other = mujoco.MjSpec()
    plain = other.worldbody.add_geom()
    for name in "condim", "priority", "friction", "solref", "solimp", "margin", "gap", "quat":
        setattr(floor, name, getattr(plain, name))
    floor.contype = floor.conaffinity = _EVERYTHING
    return floor


def remove_geoms(spec: mujoco.MjSpec, geoms: list[mujoco.MjsGeom]) -> None:
    names = {geom.name for geom in geoms}
    for pair in list(spec.pairs):
        if {pair.geomname1, pair.geomname2} & names:
            spec.delete(pair)
    for sensor in list(spec.sensors):
        parties = (sensor.objtype, sensor.objname), (sensor.reftype, sensor.refname)
        if any(kind == mujoco.mjtObj.mjOBJ_GEOM and name in names for kind, name in parties):
            spec.delete(sensor)
    for geom in geoms:
        spec.delete(geom)


def keep_only_feet(
    spec: mujoco.MjSpec, model: mujoco.MjModel, qpos: np.ndarray, feet: list[str], floor: str
) -> None:
    """Drop every geom but the feet and the floor. Inertias and the feet's contacts stay the same.

    `model` is `spec` as it compiled, and `qpos` has the feet on the floor.
    """
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    data.qpos[2] -= 0.5 * qpos[2]
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    for name in feet:
        pair = {model.geom(name).id, model.geom(floor).id}
        contact = next((found for found in data.contact if set(found.geom) == pair), None)
        if contact is None:
            raise InputError(f"feet: {name} does not collide with the floor")
        # With priority, the foot's settings are the contact's, so its friction can be randomised.
        foot = spec.geom(name)
        foot.solref, foot.solimp, foot.friction = (
            contact.solref,
            contact.solimp,
            contact.friction[1:4],
        )
        foot.priority = model.geom(floor).priority[0] + 1
        foot.condim, foot.contype, foot.conaffinity = 3, 0, 1
    spec.geom(floor).contype, spec.geom(floor).conaffinity = 1, 0

    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    for body in spec.bodies[1:]:
        compiled = model.body(body.name)
        body.explicitinertial = True
        body.mass, body.inertia = compiled.mass[0], compiled.inertia
        body.ipos, body.iquat = compiled.ipos, compiled.iquat
        body.fullinertia[:] = np.nan
        body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    for element in *spec.pairs, *spec.sensors, *spec.cameras, *spec.lights, *spec.skins:
        spec.delete(element)
    wrapped = set(model.wrap_objid[model.wrap_type >= mujoco.mjtWrap.mjWRAP_SPHERE.value])
    needed = {floor, *feet, *(model.geom(geom).name for geom in wrapped)}
    remove_geoms(spec, [geom for geom in spec.geoms if geom.name not in needed])
    used = {geom.meshname for geom in spec.geoms}
    for mesh in [mesh for mesh in spec.meshes if mesh.name not in used]:
        spec.delete(mesh)
