"""Ordered sets in an array of nodes: treaps, in which every operation takes about log n steps.

A tree hangs on the left of its head. One that is `summed` knows the largest amounts under each
node, so a search passes over every branch in which nothing is large enough.
"""

from typing import Any

import numpy as np

from dcsim.model.compiled import called, inlined, int64

NIL = 0  # the node at the end of every branch, whose amounts are below all others


@inlined
def scrambled(value: int) -> np.uint64:
    bits = (np.uint64(value) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return bits ^ (bits >> np.uint64(32))


@inlined
def _sum(nodes: np.ndarray, node: Any) -> bool:
    """Bring a node's largest amounts up to date, and say whether that changed them."""
    left, right = nodes[node.left], nodes[node.right]
    before = node.most_cores, node.most_memory, node.most_gpus, node.all_models, node.most_extra
    node.most_cores = max(node.cores, left.most_cores, right.most_cores)
    node.most_memory = max(node.memory, left.most_memory, right.most_memory)
    node.most_gpus = max(node.gpus, left.most_gpus, right.most_gpus)
    node.most_extra = max(node.extra, left.most_extra, right.most_extra)
    node.all_models = node.models | left.all_models | right.all_models
    return (
        (before[0] != node.most_cores)
        | (before[1] != node.most_memory)
        | (before[2] != node.most_gpus)
        | (before[3] != node.all_models)
        | (before[4] != node.most_extra)
    )


@inlined
def resum(nodes: np.ndarray, head: int, at: int) -> None:
    """Pass a change of a node's amounts on to those above it."""
    while at != head and _sum(nodes, nodes[at]):
        at = int64(nodes[at].parent)


@inlined
def replace(nodes: np.ndarray, old: int, new: int) -> None:
    above = nodes[new].parent = nodes[old].parent
    if nodes[above].left == old:
        nodes[above].left = new
    else:
        nodes[above].right = new


@inlined
def _rotate_up(nodes: np.ndarray, at: int, summed: bool) -> None:
    node = nodes[at]
    above = int64(node.parent)
    parent = nodes[above]
    if parent.left == at:
        moved = parent.left = node.right
        node.right = above
    else:
        moved = parent.right = node.left
        node.left = above
    replace(nodes, above, at)
    nodes[moved].parent, parent.parent = above, at
    if summed:
        _sum(nodes, parent)
        _sum(nodes, node)


@called
def insert(nodes: np.ndarray, head: int, at: int, key: int, tie: int, summed: bool) -> None:
    node = nodes[at]
    node.key, node.tie, node.left, node.right = key, tie, NIL, NIL
    if not node.level:
        node.level = scrambled(at) | np.uint64(1)
    above, below, leftward = head, int64(nodes[head].left), True
    while below != NIL:
        other = nodes[below]
        leftward = (key < other.key) | ((key == other.key) & (tie < other.tie))
        above, below = below, int64(other.left if leftward else other.right)
    node.parent = above
    if leftward:
        nodes[above].left = at
    else:
        nodes[above].right = at
    if summed:
        _sum(nodes, node)
        resum(nodes, head, above)
    while node.parent != head and nodes[node.parent].level < node.level:
        _rotate_up(nodes, at, summed)


@called
def remove(nodes: np.ndarray, head: int, at: int, summed: bool) -> None:
    node = nodes[at]
    while node.left != NIL and node.right != NIL:
        higher = nodes[node.left].level > nodes[node.right].level
        _rotate_up(nodes, int64(node.left if higher else node.right), summed)
    replace(nodes, at, int64(node.left | node.right))
    if summed:
        resum(nodes, head, int64(node.parent))


@called
def build(nodes: np.ndarray, head: int, ordered: np.ndarray) -> None:
    """Make a balanced and summed tree of these nodes, whose keys are in order."""
    count, step, height = len(ordered), 1, 1
    nodes[head].left = NIL
    while step <= count:
        for position in range(step, count + 1, 2 * step):
            at, reach = ordered[position - 1], step // 2
            node = nodes[at]
            node.left = ordered[position - reach - 1] if reach else NIL
            while position + reach > count:
                reach //= 2
            node.right = ordered[position + reach - 1] if reach else NIL
            nodes[node.left].parent = nodes[node.right].parent = at
            # Half of the nodes lie in the lower half of the levels, as if those had been drawn.
            jitter = scrambled(at) >> np.uint64(32 + height)
            node.level = np.uint64((1 << 32) - (1 << (33 - height))) | jitter | np.uint64(1)
            _sum(nodes, node)
            node.parent, nodes[head].left = head, at
        step, height = 2 * step, height + 1


@inlined
def first(nodes: np.ndarray, head: int) -> int:
    """Return the first node, or NIL."""
    at = head
    while nodes[at].left != NIL:
        at = int64(nodes[at].left)
    return NIL if at == head else at


@inlined
def _above(nodes: np.ndarray, head: int, at: int) -> int:
    """Return the node that follows all those under this one, or NIL."""
    while at != head and nodes[nodes[at].parent].right == at:
        at = int64(nodes[at].parent)
    above = int64(nodes[at].parent)
    return NIL if at == head or above == head else above


@inlined
def after(nodes: np.ndarray, head: int, at: int) -> int:
    right = int64(nodes[at].right)
    if right == NIL:
        return _above(nodes, head, at)
    return first(nodes, right) or right


@inlined
def _reaches(node: Any, wanted: Any) -> bool:
    cores, memory, gpus, models, extra, or_models = wanted
    enough = (node.most_cores >= cores) & (node.most_memory >= memory) & (node.most_gpus >= gpus)
    either = (node.most_extra >= extra) | ((node.all_models & or_models) != 0)
    return enough & ((node.all_models & models) != 0) & either


@inlined
def _has(node: Any, wanted: Any) -> bool:
    cores, memory, gpus, models, extra, or_models = wanted
    enough = (node.cores >= cores) & (node.memory >= memory) & (node.gpus >= gpus)
    either = (node.extra >= extra) | ((node.models & or_models) != 0)
    return enough & ((node.models & models) != 0) & either


@called
def search(nodes: np.ndarray, head: int, at: int, wanted: Any) -> int:
    """Return the next node after `at` that has what is wanted, or NIL. Start from the head.

    That is cores, memory, GPUs and one of some models; and `extra`, or else one of other models.
    """
    below = int64(nodes[at].left if at == head else nodes[at].right)
    while True:
        if _reaches(nodes[below], wanted):
            at = below
            while _reaches(nodes[nodes[at].left], wanted):
                at = int64(nodes[at].left)
        else:
            at = _above(nodes, head, at)
        if at == NIL or _has(nodes[at], wanted):
            return at
        below = int64(nodes[at].right)
