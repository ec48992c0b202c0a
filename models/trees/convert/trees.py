"""What every converter makes: single trees as their library numbers them, and then the arrays of the whole model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ....domain.categories import category_text
from ....domain.errors import TauwatchError
from ..nodes import DTYPES, LEAF, MAX_NODES, Boosting, refuse


@dataclass
class Tree:
    """Node 0 is the root. The arrays are those of `Nodes`, and `value` and `cover` are needed only at the leaves."""

    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    cover: np.ndarray
    """The count or weight of the training rows that reached the node."""
    edges: dict[int, list[float]] = field(default_factory=dict)
    """Ascending, in place of a node's threshold: a row goes left when it is at most an odd number of them."""

    def treat_as_missing(self, nodes: Iterable[int], low: np.floating, high: np.floating) -> None:
        """At these splits, sends the inputs from `low` to `high` the way of missing values."""
        below, top = float(step_down(low)), float(high)
        for node in nodes:
            edges, left = self.edges.get(node, [float(self.threshold[node])]), bool(self.missing_left[node])
            under, above = [edge for edge in edges if edge < below], [edge for edge in edges if edge > top]
            middle = [below] * ((len(edges) - len(under)) % 2 != left) + [top] * (len(above) % 2 != left)
            self.edges[node] = under + middle + above


class Converted(NamedTuple):
    arrays: dict[str, np.ndarray]
    n_features: int
    feature_names: tuple[str, ...]


Boosted = tuple[Converted, Boosting]


def cannot_reproduce(library: str, what: str) -> NoReturn:
    raise TauwatchError(f"This {library} model cannot be reproduced: {what}.")


def step_down(values: Any) -> Any:
    """The next lower number of the same precision, which turns `<` into `<=`."""
    return np.nextafter(values, -np.inf)


def category_edges(codes: Any, dtype: type[np.floating]) -> list[float]:
    """The edges that send left the inputs whose whole part is one of `codes`."""
    codes = np.unique(codes)
    return step_down(np.setxor1d(codes, codes + 1, assume_unique=True).astype(dtype)).tolist()


def labels(categories: Iterable[Any]) -> tuple[str, ...]:
    return tuple(category_text(category) or "" for category in categories)


def join(trees: Sequence[Tree], dtype: type[np.floating]) -> dict[str, np.ndarray]:
    """The arrays of `Nodes` and `Bounds`. Each split's value is the mean of its leaves', weighted by cover."""
    sizes = [len(tree.left) for tree in trees]
    if not trees or min(sizes) == 0 or sum(sizes) > MAX_NODES:
        refuse(f"it must have a tree, and between 1 and {MAX_NODES:,} nodes")
    names = [*DTYPES, "cover"][1:]
    if any(getattr(tree, name).shape != tree.left.shape for tree in trees for name in names):
        refuse("its node arrays differ in length")
    nodes = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in names}
    roots = np.cumsum([0, *sizes[:-1]])
    is_leaf = nodes["left"] == LEAF
    for side in (nodes["left"], nodes["right"]):
        if ((side < 0) | (side >= np.repeat(sizes, sizes)))[~is_leaf].any():
            refuse("a child is out of range")
        side[:] = np.where(is_leaf, LEAF, side + np.repeat(roots, sizes))
    nodes["feature"] = np.where(is_leaf, LEAF, nodes["feature"].clip(LEAF - 1, np.iinfo(np.int32).max))

    bounds: dict[int, list[float]] = {}
    for root, tree in zip(roots.tolist(), trees, strict=True):
        for node, edges in tree.edges.items():
            *bounds[root + node], nodes["threshold"][root + node] = edges or [-np.inf]
    levels = _levels(roots, nodes["left"], nodes["right"])
    nodes["value"] = _with_means(levels, nodes)

    # Pruning leaves dead nodes behind, so only those that a root reaches are kept.
    kept = np.concatenate(levels)
    kept = kept[np.argsort(np.searchsorted(roots, kept, side="right"), kind="stable")]
    index = np.full(len(is_leaf) + 1, LEAF)
    index[kept] = np.arange(len(kept))
    arrays = {name: array[kept] for name, array in nodes.items()}
    arrays |= {"roots": index[roots], "left": index[arrays["left"]], "right": index[arrays["right"]]}
    bounded = sorted((node for node in bounds if index[node] != LEAF), key=index.__getitem__)
    return {
        **{name: arrays[name].astype(kind) for name, kind in (DTYPES | {"threshold": dtype}).items()},
        "bound_node": np.array([index[node] for node in bounded for _ in bounds[node]], np.int32),
        "bound": np.array([bound for node in bounded for bound in bounds[node]], dtype),
    }


def _levels(roots: np.ndarray, left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
    levels, reached = [roots], len(roots)
    while len(splits := levels[-1][left[levels[-1]] != LEAF]):
        levels.append(np.concatenate([left[splits], right[splits]]))
        if (reached := reached + 2 * len(splits)) > len(left):
            refuse("a child leads back in a cycle")
    if len(np.unique(np.concatenate(levels))) != reached:
        refuse("a node has more than one parent")
    return levels


def _with_means(levels: list[np.ndarray], nodes: dict[str, np.ndarray]) -> np.ndarray:
    value, cover = nodes["value"].astype(np.float64), np.fmax(nodes["cover"].astype(np.float64), 1e-30)
    for level in reversed(levels):
        splits = level[nodes["left"][level] != LEAF]
        low, high = nodes["left"][splits], nodes["right"][splits]
        cover[splits] = cover[low] + cover[high]
        value[splits] = (value[low] * cover[low] + value[high] * cover[high]) / cover[splits]
    return value
