"""How many CPU threads a learner's networks get, and running two of them at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from gaitway import ranks
from gaitway.env.devices import torch_threads

Result = TypeVar("Result")

# In products of a forward pass. Below these, passing the work on costs more than it saves.
_FOR_A_JOB_APART, _FOR_EACH_THREAD = 2e7, 4e6


class Crew:
    """The actor and the critic share nothing, so each may have half of the cores to itself.

    Small ones take turns with all of them, or they would spend their time waiting for the GIL.
    """

    def __init__(self, device: torch.device) -> None:
        self._is_cpu = device.type == "cpu"
        self._helper = ThreadPoolExecutor(1, "gaitway-learner")

    def run(self, jobs: Sequence[Callable[[], Result]], work: float) -> list[Result]:
        """The results of one or two `jobs`, whose passes take about `work` products each."""
        if not self._is_cpu:
            return [job() for job in jobs]
        cores = torch.get_num_threads()
        # Several processes must make their exchanges in one order.
        is_apart = 1 < len(jobs) <= cores and work > _FOR_A_JOB_APART and ranks.count() == 1
        count = max(1, min(cores // (1 + is_apart), int(work / _FOR_EACH_THREAD)))

        def aside() -> Result:
            torch.set_num_threads(count)
            return jobs[1]()

        with torch_threads(count):
            if not is_apart:
                return [job() for job in jobs]
            second = self._helper.submit(aside)
            try:
                return [jobs[0](), second.result()]
            finally:
                second.exception()  # which waits for it

    def close(self) -> None:
        self._helper.shutdown()
