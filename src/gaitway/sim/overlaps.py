"""Which of a URDF's links must not collide with each other, since the format cannot say."""

import itertools

import mujoco
import numpy as np


def exclude_overlaps(
    spec: mujoco.MjSpec, model: mujoco.MjModel, poses: list[np.ndarray]
) -> list[str]:
    """Exclude links that overlap in any of `poses`, or that a joint joins. Returns notes.

    Links that are fixed to each other count as one. `model` is `spec` as it compiled.
    """
    weld = model.body_weldid
    parts: dict[int, list[str]] = {}
    for body in np.unique(model.geom_bodyid[model.geom_bodyid > 0]):
        parts.setdefault(weld[body], []).append(model.body(body).name)
    # MuJoCo excludes the two sides of a joint itself, unless one of them is fixed to the world.
    joined = {(0, part) for part in parts if part and not weld[model.body_parentid[part]]}
    joined -= {(0, body) for body in model.jnt_bodyid[model.jnt_type == 0]}
    data, overlapping = mujoco.MjData(model), {}
    for pose in poses:
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        for bodies in model.geom_bodyid[data.contact.geom]:
            if bodies.all() and (pair := tuple(sorted(weld[bodies]))) not in joined:
                overlapping[pair] = " and ".join(model.body(body).name for body in sorted(bodies))
    for one, other in sorted({*joined, *overlapping}):
        for first, second in itertools.product(parts.get(one, ()), parts[other]):
            spec.add_exclude(bodyname1=first, bodyname2=second)
    named = "; ".join(overlapping.values())
    return [f"These links overlap at rest, so they do not collide: {named}."] if named else []
