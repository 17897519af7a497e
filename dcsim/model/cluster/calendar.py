"""Jobs by a tick. One of each tick is in a tree, and the others hang from it in a chain.

So the tree stays small, and in the processor's cache, however many jobs are running. A node's
`models`, which a calendar has no other use for, is the next node of its chain.
"""

import numpy as np

from dcsim.model.cluster import tree
from dcsim.model.cluster.tree import NIL
from dcsim.model.compiled import called, inlined, int64

CHAINED = 0  # as the parent of a node that is not in the tree; its left is the one before it


@called
def add(nodes: np.ndarray, head: int, at: int, tick: int, tie: int) -> None:
    """Jobs of one tick come in the order of `tie`, and in no order where that is the same."""
    node, other = nodes[at], int64(nodes[head].left)
    while other != NIL and (nodes[other].key != tick or nodes[other].tie != tie):
        leftward = (tick, tie) < (nodes[other].key, nodes[other].tie)
        other = int64(nodes[other].left if leftward else nodes[other].right)
    if other == NIL:
        node.models = NIL
        tree.insert(nodes, head, at, tick, tie, False)
        return
    node.key, node.tie, node.parent = tick, tie, CHAINED
    node.left, node.models, nodes[other].models = other, nodes[other].models, at
    if node.models != NIL:
        nodes[node.models].left = at


@called
def drop(nodes: np.ndarray, head: int, at: int) -> None:
    node = nodes[at]
    behind = nodes[node.models]
    if node.parent == CHAINED:
        nodes[node.left].models = node.models
        if node.models != NIL:
            behind.left = node.left
    elif node.models == NIL:
        tree.remove(nodes, head, at, False)
    else:
        behind.left, behind.right, behind.level = node.left, node.right, node.level
        nodes[node.left].parent = nodes[node.right].parent = node.models
        tree.replace(nodes, at, int64(node.models))


@inlined
def first(nodes: np.ndarray, head: int) -> int:
    """Return a job of the first tick, or NIL."""
    at = tree.first(nodes, head)
    return int64(nodes[at].models) or at
