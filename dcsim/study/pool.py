"""Running a study's independent parts side by side."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from dcsim.errors import RunError
from dcsim.runtime.processes import follow_launcher, fork_server

Part = TypeVar("Part")
Result = TypeVar("Result")


def side_by_side(
    work: Callable[[Part], Result], parts: Sequence[Part], workers: int, trains: bool
) -> Iterator[tuple[int, Result]]:
    """Yield each part's position and result as it finishes."""
    if min(workers, len(parts)) <= 1:
        yield from enumerate(map(work, parts))
        return
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, fork_server(trains), follow_launcher) as pool:
        try:
            positions = {pool.submit(work, part): index for index, part in enumerate(parts)}
            for future in as_completed(positions):
                yield positions[future], future.result()
        except BrokenProcessPool:
            raise RunError("a worker of the study was killed, perhaps for lack of memory") from None
        except BaseException:
            for process in set(multiprocessing.active_children()) - others:
                process.kill()
            raise
