"""The few kernels that go between MuJoCo Warp's own."""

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
