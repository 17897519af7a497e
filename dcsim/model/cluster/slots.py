"""A job has two nodes and a piece, its slot, only while a site holds, awaits or runs it.

It takes the slot that was freed last in its episode or, if none is free, the one numbered as its
row. So slots never run out, and few of them take memory or leave the processor's cache.
"""

from dcsim.model.cluster.records import SiteArrays
from dcsim.model.compiled import inlined, int64
from dcsim.model.records import NONE


@inlined
def take_slot(site: SiteArrays, row: int) -> None:
    """A job may do this only once."""
    slot = int64(site.free_slots[site.episode])
    if slot == NONE:
        slot = row
    else:
        site.free_slots[site.episode] = site.slot_rows[slot]
    site.slots[row], site.slot_rows[slot] = slot, row


@inlined
def free_slot(site: SiteArrays, row: int) -> None:
    slot = site.slots[row]
    site.slot_rows[slot], site.free_slots[site.episode] = site.free_slots[site.episode], slot


@inlined
def piece_of(site: SiteArrays, row: int) -> int:
    """Return a job's first piece."""
    return site.first_piece + site.slots[row]


@inlined
def node_of(site: SiteArrays, row: int) -> int:
    """A job is in one of TIMERS, HOLDS and QUEUE by this node, and in ESTIMATES by the next."""
    return site.first_node + 2 * site.slots[row]


@inlined
def row_of(site: SiteArrays, node: int) -> int:
    return int64(site.slot_rows[(node - site.first_node) >> 1])
