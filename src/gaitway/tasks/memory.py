"""Refusing a number of envs that would not fit, before the machine swaps or the kernel kills."""

from collections.abc import Callable
from pathlib import Path

import psutil

from gaitway import ranks
from gaitway.env import DirectEnv, Env
from gaitway.errors import InputError

_AMPLE = 2**20  # for each env. With this much to spare, nothing is measured
_COPIES = 4  # of an env's state, counting what a step computes and returns. Measured: 2 to 5
_FEW, _LEAST = 64, 4096  # another simulator's envs to measure, and the bytes that each must take
_CGROUPS = Path("/sys/fs/cgroup")


def free_bytes() -> int:
    """This process's share of what the machine, and its container or job, has left."""
    used = psutil.Process().memory_info().rss * ranks.count_here()
    free = min([psutil.virtual_memory().available, *(limit - used for limit in _limits())])
    return max(free, 0) // ranks.count_here()


def _limits() -> list[int]:
    """Those of Linux's control groups, in both versions. psutil sees only the whole machine."""
    listing, files = Path("/proc/self/cgroup"), []
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, path = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers):
            group = Path(path.lstrip("/"))
            files += [_CGROUPS / controllers / above / name for above in (group, *group.parents)]
    texts = [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdigit()]


def check_envs_fit(build: Callable[[int], Env], count: int) -> None:
    """Goes by a few envs that `build` makes, if there is any doubt."""
    if count * _AMPLE <= free_bytes() or count <= _FEW:
        return
    with build(2) as env:
        if isinstance(env, DirectEnv):
            state, names = env.state_dict(), env.registered.row_names()
            each = _COPIES * sum(state[name][0].nbytes for name in names)
        else:
            before = psutil.Process().memory_info().rss
            with build(_FEW):
                each = max((psutil.Process().memory_info().rss - before) // _FEW, _LEAST)
    if count * each > (free := free_bytes()):
        raise InputError(
            f"num_envs: {shortage(f'{count:,} envs', count * each, free)}. "
            f"At most {free // each:,} fit, and a learner needs room too"
        )


def shortage(what: str, needed: int, free: int) -> str:
    return (
        f"{what} need about {needed / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} are free"
    )
