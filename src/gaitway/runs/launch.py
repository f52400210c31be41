"""Joining the processes that torchrun started, and leaving them again."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import torch
from torch import distributed
from torch.distributed.rendezvous import rendezvous

from gaitway import ranks
from gaitway.errors import GaitwayError, InputError

_PATIENCE = timedelta(minutes=10)  # the others wait while rank 0 evaluates


@contextmanager
def joined() -> Iterator[None]:
    """Train as one of `WORLD_SIZE` processes, if there are several.

    Of the errors that end a machine's processes, all but the first get `is_echo = True`.
    """
    if os.environ.get("WORLD_SIZE", "1") == "1":
        yield
        return
    try:
        store, rank, count = next(rendezvous("env://", timeout=_PATIENCE))
    except ValueError as error:
        raise InputError(f"WORLD_SIZE is set, so start this with torchrun: {error}") from None
    except distributed.DistError as error:
        raise GaitwayError(f"cannot reach the other processes: {_brief(error)}") from None
    # The store outlives the processes that torchrun restarts.
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    store = distributed.PrefixStore(attempt, store)  # type: ignore[attr-defined]
    threads, gpus = torch.get_num_threads(), torch.cuda.device_count()
    try:
        try:
            backend = "cpu:gloo,cuda:nccl" if gpus and distributed.is_nccl_available() else "gloo"
            distributed.init_process_group(
                backend, store=store, rank=rank, world_size=count, timeout=_PATIENCE
            )
            if gpus >= ranks.count_here():
                torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
            # For several processes on a machine, 1 is torchrun's default, and nobody's choice.
            if ranks.count_here() > 1 and os.environ.get("OMP_NUM_THREADS", "1") == "1":
                torch.set_num_threads(ranks.cores())
            yield
        except RuntimeError as error:
            if not ranks.is_lost_contact(error):
                raise
            raise GaitwayError(
                "lost contact with another process. The last checkpoint, if any, is whole: "
                f"go on with gaitway resume. {_brief(error)}"
            ) from None
    except BaseException as error:
        # Before the others can notice that this one has gone, so that the cause comes first.
        with suppress(distributed.DistError):  # the store may have gone with its process
            machine = os.environ.get("GROUP_RANK", "0")
            vars(error)["is_echo"] = store.add(f"failures/{machine}", 1) > 1
        if distributed.group.WORLD:  # leaving NCCL in order waits for those who wait for this one
            distributed.group.WORLD.abort()
        raise
    finally:
        torch.set_num_threads(threads)
        if distributed.is_initialized():
            distributed.destroy_process_group()


def _brief(error: Exception) -> str:
    """Without the place in torch's source, or its advice."""
    return str(error).partition("\n")[0].split("] ", 1)[-1].partition(". ")[0]
