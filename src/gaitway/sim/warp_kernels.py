"""The few kernels that go between MuJoCo Warp's own."""

# Warp's decorators have no types, and those of `tid` cannot tell how many indices it gives.
# mypy: disable-error-code="misc, untyped-decorator"

import warp as wp
from mujoco_warp import OverflowType

wp.set_module_options({"enable_backward": False})

UNSTABLE = wp.constant(int(OverflowType.BADQACC))
_LARGEST = wp.constant(1e10)  # as in MuJoCo


@wp.kernel
def copy(source: wp.array2d[float], target: wp.array2d[float]) -> None:
    world, column = wp.tid()
    target[world, column] = source[world, column]


@wp.kernel
def copy_to_flags(source: wp.array2d[float], target: wp.array2d[bool]) -> None:
    world, column = wp.tid()
    target[world, column] = source[world, column] != 0.0


@wp.func
def _scalar_last(quat: wp.quat) -> wp.quat:
    return wp.quat(quat[1], quat[2], quat[3], quat[0])


@wp.kernel
def place_geoms(
    bodies: wp.array[int],
    local_pos: wp.array2d[wp.vec3],
    local_quat: wp.array2d[wp.quat],
    body_pos: wp.array2d[wp.vec3],
    body_quat: wp.array2d[wp.quat],
    pos: wp.array2d[wp.vec3],
    quat: wp.array2d[wp.quat],
) -> None:
    """Warp's own kinematics skip the geoms that are fixed to the world."""
    world, geom = wp.tid()
    frame = _scalar_last(body_quat[world, bodies[geom]])
    offset = wp.quat_rotate(frame, local_pos[world, geom])
    pos[world, geom] = body_pos[world, bodies[geom]] + offset
    turn = frame * _scalar_last(local_quat[world, geom])
    quat[world, geom] = wp.quat(turn[3], turn[0], turn[1], turn[2])


@wp.func
def _is_sound(values: wp.array[float]) -> bool:
    for index in range(values.shape[0]):
        if not wp.isfinite(values[index]) or wp.abs(values[index]) > _LARGEST:
            return False
    return True


@wp.func
def _clear(values: wp.array[float]) -> None:
    for index in range(values.shape[0]):
        values[index] = 0.0


@wp.kernel
def contain(
    start: wp.array[float],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    guess: wp.array2d[float],
    ctrl: wp.array2d[float],
    faults: wp.array[int],
) -> None:
    """Flag an unstable world and put it at the `start`, as MuJoCo does and Warp does not.

    Left alone, it could fill the contact buffer, which all worlds share.
    """
    world = wp.tid()
    if not (_is_sound(qpos[world]) and _is_sound(qvel[world]) and _is_sound(ctrl[world])):
        faults[world] = faults[world] | UNSTABLE
    if faults[world] & UNSTABLE:
        for index in range(start.shape[0]):
            qpos[world, index] = start[index]
        _clear(qvel[world])
        _clear(guess[world])
        _clear(ctrl[world])


@wp.kernel
def check(values: wp.array2d[float], faults: wp.array[int]) -> None:
    world = wp.tid()
    if not _is_sound(values[world]):
        faults[world] = faults[world] | UNSTABLE


@wp.kernel
def tally(
    contacts: wp.array[int],
    candidates: wp.array[int],
    constraints: wp.array[int],
    faults: wp.array[int],
    seen: wp.array[int],
) -> None:
    """Keep in `seen` the most contacts in all, the most constraints in a world, and every fault."""
    world = wp.tid()
    if world == 0:  # the pairs that may touch are held in as many places as the contacts
        seen[0] = wp.max(seen[0], wp.max(contacts[0], candidates[0]))
    if constraints[world] > seen[1]:
        wp.atomic_max(seen, 1, constraints[world])
    if faults[world] & ~seen[2]:
        wp.atomic_or(seen, 2, faults[world])
