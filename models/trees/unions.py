"""The splits that have bounds, and so send a union of intervals left, such as a set of categories."""

from typing import NamedTuple

import numpy as np

from .nodes import Bounds, Nodes


class Unions(NamedTuple):
    """Many splits send the same intervals left, so each distinct union is numbered, in order of column."""

    of_node: np.ndarray
    """-1 where a node has no bounds."""
    columns: np.ndarray
    edge_union: np.ndarray
    edges: np.ndarray
    """Each union's threshold and bounds. A row is in it when it is at most an odd number of them."""


class UnionTables(NamedTuple):
    """For traversal, which ranks a row among each feature's edges once, and then reads one bit at each split."""

    features: np.ndarray
    cut_starts: np.ndarray
    cuts: np.ndarray
    table_of_node: np.ndarray
    """Where a node's bits begin. A node with no bounds has those at 0, and none of them is set."""
    bits: np.ndarray
    """For each rank, and then for a missing value, whether the row goes left."""


def find_unions(nodes: Nodes, bounds: Bounds | None, order: np.ndarray) -> Unions:
    """`order` lists the nodes as the result is to number them."""
    keys = {}
    if bounds:
        splits, starts = np.unique(bounds.bound_node, return_index=True)
        columns = (2 * nodes.feature + nodes.missing_left)[splits].tolist()
        for node, column, own in zip(splits.tolist(), columns, np.split(bounds.bound, starts)[1:], strict=True):
            keys[node] = (column, float(nodes.threshold[node]), *own.tolist())
    distinct = {key: number for number, key in enumerate(sorted(set(keys.values())))}
    of_node = np.full(len(order), -1, np.int32)
    of_node[list(keys)] = [distinct[key] for key in keys.values()]
    return Unions(
        of_node[order],
        np.array([key[0] for key in distinct], np.intp),
        np.array([number for key, number in distinct.items() for _ in key[1:]], np.intp),
        np.array([edge for key in distinct for edge in key[1:]], nodes.threshold.dtype),
    )


def tabulate(unions: Unions) -> UnionTables | None:
    if not len(unions.columns):
        return None
    features, all_cuts, tables = np.unique(unions.columns // 2), [], []
    for feature in features:
        first, last = np.searchsorted(unions.columns, [2 * feature, 2 * feature + 2])
        own = slice(*np.searchsorted(unions.edge_union, [first, last]))
        cuts, rank = np.unique(unions.edges[own], return_inverse=True)
        table = np.zeros((last - first, len(cuts) + 2), np.uint8)
        np.bitwise_xor.at(table, (unions.edge_union[own] - first, rank), 1)
        table = np.bitwise_xor.accumulate(table[:, ::-1], axis=1)[:, ::-1]
        table[:, -1] = unions.columns[first:last] % 2
        all_cuts.append(cuts)
        tables.append(table)
    widths = np.concatenate([np.full(len(table), table.shape[1]) for table in tables])
    starts = np.append(widths.max() + np.cumsum(widths) - widths, 0)
    bits = np.concatenate([np.zeros(widths.max(), np.uint8), *(table.ravel() for table in tables)])
    return UnionTables(
        features,
        np.cumsum([0, *map(len, all_cuts)]),
        np.concatenate(all_cuts),
        starts[unions.of_node].astype(np.uint32),
        np.packbits(bits, bitorder="little"),
    )
