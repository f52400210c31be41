"""Putting a robot alone in the world or on a plane, and leaving few of its geoms to collide."""

import mujoco
import numpy as np

from gaitway.errors import InputError

EVERYTHING = 2**31 - 1  # as a collision mask
_CONTACT_SETTINGS = (
    "contype",
    "conaffinity",
    "condim",
    "priority",
    "friction",
    "solref",
    "solimp",
    "margin",
    "gap",
)


def stand_alone(spec: mujoco.MjSpec, base: mujoco.MjsBody) -> str:
    """Leave the robot, free to move, on one plane at height 0. Returns the plane's name."""
    floor = _lay_floor(spec)
    remove_all_but(spec, base, floor)
    if not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in base.joints):
        if base.joints:
            raise InputError(f"{base.name} is tied to the world by {base.joints[0].name}")
        # A keyframe's joint angles now come after the base's seven numbers.
        poses = [(key.name, [0, 0, 0, 1, 0, 0, 0, *key.qpos]) for key in spec.keys if len(key.qpos)]
        for key in list(spec.keys):
            spec.delete(key)
        base.add_freejoint(name=f"{base.name}_free_")
        for name, qpos in poses:
            spec.add_key(name=name, qpos=qpos)
    return floor


def remove_all_but(spec: mujoco.MjSpec, base: mujoco.MjsBody, geom_kept: str = "") -> None:
    """Empty the world of all but one body's tree, and one of its own geoms."""
    remove_geoms(spec, [geom for geom in spec.worldbody.geoms if geom.name != geom_kept])
    for body in list(spec.worldbody.bodies):
        if body.name != base.name:
            spec.delete(body)
    for viewer in *spec.cameras, *spec.lights:
        if viewer.targetbody and spec.body(viewer.targetbody) is None:
            spec.delete(viewer)


def _lay_floor(spec: mujoco.MjSpec) -> str:
    """A level plane, with the name and contact settings of the file's floor, or else MuJoCo's."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    planes = [
        geom
        for geom in spec.geoms
        if geom.type == mujoco.mjtGeom.mjGEOM_PLANE
        and (geom.contype or geom.conaffinity or geom.name in paired)
    ]
    blank = mujoco.MjSpec()  # whatever defaults the file has
    plain = blank.worldbody.add_geom(name="floor_", contype=EVERYTHING, conaffinity=EVERYTHING)
    source = min(planes, key=lambda plane: _tilt(spec, plane), default=plain)
    name, source.name = source.name, f"{source.name}_replaced_"
    floor = spec.worldbody.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    copy_contact(source, floor)
    return name


def copy_contact(source: mujoco.MjsGeom, geom: mujoco.MjsGeom) -> None:
    """Give a new geom the contact settings of another, and none of the file's default shape."""
    for setting in _CONTACT_SETTINGS:
        setattr(geom, setting, getattr(source, setting))
    blank = mujoco.MjSpec()
    plain = blank.worldbody.add_geom()
    for setting in "pos", "quat", "alt", "fromto", "meshname", "group":
        setattr(geom, setting, getattr(plain, setting))


def _tilt(spec: mujoco.MjSpec, plane: mujoco.MjsGeom) -> float:
    quat = plane.quat
    if plane.alt.type != mujoco.mjtOrientation.mjORIENTATION_QUAT:
        quat = spec.resolve_orientation(spec.compiler.degree, spec.compiler.eulerseq, plane.alt)
    return float(np.linalg.norm(quat[1:3]) / np.linalg.norm(quat))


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


def settle_feet(
    spec: mujoco.MjSpec, model: mujoco.MjModel, qpos: np.ndarray, feet: tuple[str, ...], floor: str
) -> None:
    """Make the feet collide with the ground alone, with the contact that they had with the floor.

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
            raise InputError(f"robot.feet: {name} does not collide with the floor")
        # With priority, the foot's settings are the contact's, so its friction can be randomised.
        foot = spec.geom(name)
        foot.solref, foot.solimp, foot.friction = (
            contact.solref,
            contact.solimp,
            contact.friction[1:4],
        )
        foot.priority = model.geom(floor).priority[0] + 1
        foot.condim, foot.contype, foot.conaffinity = 3, 0, 1
    spec.geom(floor).contype |= 1
    for pair in list(spec.pairs):
        if {pair.geomname1, pair.geomname2}.intersection(feet):
            spec.delete(pair)


def keep_only(spec: mujoco.MjSpec, model: mujoco.MjModel, kept: set[str]) -> None:
    """Drop what is only seen, and the geoms not `kept`. Inertias stay as they are in `model`."""
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    for body in spec.bodies[1:]:
        compiled = model.body(body.name)
        body.explicitinertial = True
        body.mass, body.inertia = compiled.mass[0], compiled.inertia
        body.ipos, body.iquat = compiled.ipos, compiled.iquat
        body.fullinertia[:] = np.nan
        body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    wrapped = set(model.wrap_objid[model.wrap_type >= mujoco.mjtWrap.mjWRAP_SPHERE.value])
    needed = {*kept, *(model.geom(geom).name for geom in wrapped)}
    used = {geom.meshname for geom in spec.geoms if geom.name in needed}
    # Meshes go first, since every deletion takes milliseconds while a spec has compiled ones.
    unused = [mesh for mesh in spec.meshes if mesh.name not in used]
    for element in *unused, *spec.cameras, *spec.lights, *spec.skins:
        spec.delete(element)
    remove_geoms(spec, [geom for geom in spec.geoms if geom.name not in needed])
