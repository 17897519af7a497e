"""Room for more jobs and more views. Rows take no memory until they are written."""

import numpy as np

from dcsim.errors import UserError
from dcsim.model.cluster.records import Cluster
from dcsim.model.cluster.setup import as_bytes
from dcsim.model.records import MAX_ROWS, VIEWS, World


def check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise UserError(
            f"{rows:,} jobs would be played side by side, and the limit is {MAX_ROWS:,}: "
            "play fewer or shorter episodes at a time"
        )


def _longer(array: np.ndarray, more: int) -> np.ndarray:
    longer = np.zeros((len(array) + more, *array.shape[1:]), array.dtype)
    as_bytes(longer[: len(array)])[...] = as_bytes(array)
    return longer


def _more_views(world: World, more: int) -> World:
    names = ("job_views", "site_views", "cpu_views")
    return world._replace(**{name: _longer(getattr(world, name), more) for name in names})


def with_jobs(world: World, cluster: Cluster | None, rows: int) -> tuple[World, Cluster | None]:
    """Grow to hold at least this many jobs."""
    check_rows(rows)
    more = min(rows + len(world.jobs) // 2, MAX_ROWS) - len(world.jobs)
    world = world._replace(jobs=_longer(world.jobs, more))
    if cluster:
        cluster = cluster._replace(
            nodes=_longer(cluster.nodes, 2 * more),
            pieces=_longer(cluster.pieces, more),
            slots=_longer(cluster.slots, more),
            slot_rows=_longer(cluster.slot_rows, more),
            listed=_longer(cluster.listed, more),
        )
    has_a_view_each = world.rules["keeps_views"] and not world.rules["queues"]
    return _more_views(world, more) if has_a_view_each else world, cluster


def with_views(world: World, cluster: Cluster, count: int) -> tuple[World, Cluster]:
    """Grow, if need be, to keep this many more views of queued jobs."""
    if (rows := world.counts[VIEWS] + count) <= len(cluster.asked):
        return world, cluster
    world = _more_views(world, max(0, rows + rows // 2 - len(world.job_views)))
    more = len(world.job_views) - len(cluster.asked)
    return world, cluster._replace(asked=_longer(cluster.asked, more))
