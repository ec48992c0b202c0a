"""Trees as plain arrays, and the checks that make them safe for a kernel that checks no bounds."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...domain.errors import TauwatchError

LEAF = -1
MAX_NODES = 50_000_000
MAX_FEATURES = 32_000
MAX_TABLE_BITS = 2**30


class Nodes(NamedTuple):
    """The nodes of all trees, tree after tree. A child stands somewhere after its parent."""

    roots: NDArray[np.int32]
    feature: NDArray[np.int32]
    """LEAF at a leaf, as are its children."""
    threshold: NDArray[np.floating]
    """A row goes left when its feature is at most this."""
    missing_left: NDArray[np.bool_]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    value: NDArray[np.float64]
    """At a leaf, a share of fraud or a term of the log-odds. At a split, the weighted mean of its children's."""


class Bounds(NamedTuple):
    """Further thresholds of some splits. Each one that a row's feature is at most sends it to the other side.

    So a split can send any union of intervals left: a set of category codes, or a marker for missing values.
    """

    bound_node: NDArray[np.int32]
    """In ascending order."""
    bound: NDArray[np.floating]


class Boosting(msgspec.Struct, frozen=True):
    """What boosted trees have besides their nodes."""

    library: str
    start: float
    """The log-odds to which the leaves are added."""
    categories: Mapping[int, tuple[str, ...] | None] = {}
    adds_in_float32: bool = False


DTYPES = dict(zip(Nodes._fields, ("i4", "i4", "f4", "?", "i4", "i4", "f8"), strict=True))


def refuse(cause: str) -> NoReturn:
    raise TauwatchError(f"The model is not valid: {cause}.")


def read_array(arrays: Mapping[str, np.ndarray], name: str, dtype: Any) -> np.ndarray:
    """A private copy, so that nothing can change it once it is checked."""
    if name not in arrays:
        refuse(f"the array {name!r} is missing")
    array = arrays[name]
    if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype != dtype:
        refuse(f"{name!r} must be a one-dimensional array of {np.dtype(dtype)}")
    if len(array) > MAX_NODES:
        refuse(f"it has {len(array):,} nodes, and the limit is {MAX_NODES:,}")
    return np.array(array)


def read_json[T](arrays: Mapping[str, np.ndarray], name: str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(read_array(arrays, name, "u1").tobytes(), type=kind)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        refuse(f"its {name.replace('_', ' ')} cannot be read")


def read_nodes(arrays: Mapping[str, np.ndarray], n_features: int, dtype: type[np.floating] = np.float32) -> Nodes:
    nodes = Nodes(*(read_array(arrays, name, kind) for name, kind in (DTYPES | {"threshold": dtype}).items()))
    if len({len(array) for array in nodes[1:]}) > 1:
        refuse("its node arrays differ in length")
    if not 1 <= n_features <= MAX_FEATURES:
        refuse(f"it has {n_features:,} features, and must have between 1 and {MAX_FEATURES:,}")
    _check_trees(nodes)
    if nodes.feature.min() < LEAF or nodes.feature.max() >= n_features:
        refuse(f"a node splits on a feature outside the {n_features} that it has")
    if np.isnan(nodes.threshold).any():
        refuse("a threshold is not a number")
    if nodes.missing_left.view(np.uint8).max() > 1:
        refuse("a direction for missing values is neither left nor right")
    return nodes


def read_bounds(arrays: Mapping[str, np.ndarray], nodes: Nodes) -> Bounds:
    node, bound = read_array(arrays, "bound_node", "i4"), read_array(arrays, "bound", nodes.threshold.dtype)
    if len(node) != len(bound) or np.isnan(bound).any():
        refuse("a bound is absent or not a number")
    if (np.diff(node.astype(np.int64), prepend=0, append=len(nodes.value) - 1) < 0).any():
        refuse("its bounds are out of order or out of range")
    features, splits = nodes.feature[node], np.unique(node)
    if (features == LEAF).any():
        refuse("a leaf has a bound")
    bits = 0
    for feature in np.unique(features):
        own = splits[nodes.feature[splits] == feature]
        bits += len(own) * (len(np.union1d(bound[features == feature], nodes.threshold[own])) + 2)
    if bits > MAX_TABLE_BITS:
        refuse(f"its categorical splits times their categories come to {bits:,}, and the limit is {MAX_TABLE_BITS:,}")
    return Bounds(node, bound)


def _check_trees(nodes: Nodes) -> None:
    """Children that come after their parent cannot form a cycle, and with one parent each they form trees."""
    count = len(nodes.feature)
    if len(nodes.roots) == 0:
        refuse("it has no trees")
    sizes = np.diff(nodes.roots.astype(np.int64), append=count)
    if nodes.roots[0] != 0 or sizes.min() < 1:
        refuse("its roots are out of order or out of range")
    is_leaf = nodes.feature == LEAF
    splits = np.flatnonzero(~is_leaf)
    tree_end = np.repeat(nodes.roots + sizes, sizes)[splits]
    reached = np.zeros(count, np.bool_)
    reached[nodes.roots] = True
    for side in (nodes.left, nodes.right):
        if ((side == LEAF) != is_leaf).any():
            refuse("a leaf has a child, or a split lacks one")
        children = side[splits]
        if ((children <= splits) | (children >= tree_end)).any():
            refuse("a child is out of range or leads back in a cycle")
        reached[children] = True
    if not reached.all() or len(nodes.roots) + 2 * len(splits) != count:
        refuse("a node has no parent or more than one")
