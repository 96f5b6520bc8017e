"""An approximate Cholesky factor of a graph's Laplacian, with about as many entries as the graph has edges.

Eliminating a vertex would join all its neighbours to each other. Here a random tree among them stands in for that
clique, and equals it on average (Gao, Kyng and Spielman, "Robust and practical solution of Laplacian equations by
approximate elimination", 2023).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.regression.compiling import compiled
from fitline.regression.solvers.effects.lanes import load, plus, store, zeros

_NONE = -1


@dataclass(frozen=True)
class ApproximateCholesky:
    """Step s eliminates vertex `order[s]`, which passes its `shares` on to its `neighbours`, from `ends[s]` on.

    pivots: (steps,), the weight of the vertex's edges at that step. A component's last vertex has none.
    """

    order: Integers
    pivots: Floats
    ends: Integers
    neighbours: Integers
    shares: Floats

    @classmethod
    def of(cls, n_vertices: int, edges: Integers, weights: Floats) -> Self:
        """`edges` is (edges, 2), and `weights` are positive."""
        rng = np.random.default_rng(0)
        return cls(*_eliminate(rng.permutation(n_vertices), edges.astype(np.int64).ravel(), weights.copy(), rng))

    def solve(self, table: Floats) -> None:
        """Replaces a table of lanes b by an x whose product with the Laplacian is near b."""
        _substitute(self.order, self.pivots, self.ends, self.neighbours, self.shares, table)


@compiled
def _eliminate(
    waiting: Integers, vertex: Integers, weights: Floats, rng: np.random.Generator
) -> tuple[Integers, Floats, Integers, Integers, Floats]:
    """Edge e has the ends 2e and 2e + 1. Each end is at a `vertex`, in a linked list of that vertex's ends.

    New edges take the places of those that they replace. An edge of weight 0 is gone.
    """
    n = len(waiting)
    first = np.full(n, _NONE)
    following = np.empty(len(vertex), np.int64)
    degree = np.zeros(n, np.int64)
    for end in range(len(vertex)):
        following[end] = first[vertex[end]]
        first[vertex[end]] = end
        degree[vertex[end]] += 1

    order = np.empty(n, np.int64)
    pivots = np.zeros(n)
    ends = np.zeros(n + 1, np.int64)
    neighbours = np.empty(len(weights), np.int64)
    shares = np.empty(len(weights))
    own_ends = np.empty(n, np.int64)
    edge_to = np.full(n, _NONE)
    step = 0
    # Vertices of low degree go first, since their trees are closest to their cliques.
    most = 1
    while step < n:
        n_waiting = n - step
        n_left = 0
        for v in waiting[:n_waiting]:
            if degree[v] > most:
                waiting[n_left] = v
                n_left += 1
                continue
            count = _merge_edges(first[v], following, vertex, weights, degree, edge_to, own_ends)
            own = own_ends[:count][np.argsort(weights[own_ends[:count] // 2])]
            running = np.cumsum(weights[own // 2])
            order[step] = v
            pivots[step] = running[-1] if count else 0.0
            ends[step + 1] = ends[step] + count
            if ends[step + 1] > len(shares):
                neighbours = np.concatenate((neighbours, neighbours))
                shares = np.concatenate((shares, shares))
            for i, end in enumerate(own):
                neighbour = vertex[end ^ 1]
                edge_to[neighbour] = _NONE
                neighbours[ends[step] + i] = neighbour
                shares[ends[step] + i] = weights[end // 2] / running[-1]
                if i == count - 1:
                    weights[end // 2] = 0
                    degree[neighbour] -= 1
                    break
                # The edge now leads to one of the heavier neighbours, drawn by weight.
                heavier = running[-1] - running[i]
                drawn = np.searchsorted(running, running[i] + rng.random() * heavier)
                other = vertex[own[min(max(drawn, i + 1), count - 1)] ^ 1]
                weights[end // 2] *= heavier / running[-1]
                vertex[end] = other
                following[end] = first[other]
                first[other] = end
                degree[other] += 1
            step += 1
        if 8 * n_left > 7 * n_waiting:
            most += 1 + most // 4
    return order, pivots, ends, neighbours[: ends[n]].copy(), shares[: ends[n]].copy()


@compiled
def _merge_edges(
    end: int, following: Integers, vertex: Integers, weights: Floats, degree: Integers, edge_to: Integers, own: Integers
) -> int:
    """Leaves a vertex one edge to each neighbour. Its ends of those go to `own`, and their number is returned."""
    count = 0
    while end != _NONE:
        neighbour = vertex[end ^ 1]
        if weights[end // 2] and edge_to[neighbour] == _NONE:
            edge_to[neighbour] = end // 2
            own[count] = end
            count += 1
        elif weights[end // 2]:
            weights[edge_to[neighbour]] += weights[end // 2]
            weights[end // 2] = 0
            degree[neighbour] -= 1
        end = following[end]
    return count


@compiled
def _substitute(
    order: Integers, pivots: Floats, ends: Integers, neighbours: Integers, shares: Floats, table: Floats
) -> None:
    for step in range(len(order)):
        value = load(table, order[step])
        for at in range(ends[step], ends[step + 1]):
            store(table, neighbours[at], plus(load(table, neighbours[at]), shares[at], value))
    for step in range(len(order) - 1, -1, -1):
        value = plus(zeros(), 1 / pivots[step] if pivots[step] else 0.0, load(table, order[step]))
        for at in range(ends[step], ends[step + 1]):
            value = plus(value, shares[at], load(table, neighbours[at]))
        store(table, order[step], value)
