"""Where a missing value goes at a split that never met one in training.

The libraries send it to a fixed side, which for an amount is that of the largest. Here it follows most of the rows.
"""

import numpy as np
from numpy.typing import NDArray

from ...util.jit import compiled
from ..rows import Examples
from ..trees.nodes import LEAF, Nodes


def with_missing_directions(
    model: dict[str, np.ndarray], sample: Examples, drawn: NDArray[np.bool_] | None = None
) -> dict[str, np.ndarray]:
    """``sample`` is what the model was fitted to, with no class weight. ``drawn`` says which rows each tree saw."""
    nodes = Nodes(*(model[name] for name in Nodes._fields))
    drawn = np.broadcast_to(True if drawn is None else drawn, (len(nodes.roots), len(sample.frauds)))
    to_the_left, met = np.zeros(len(nodes.left)), np.zeros(len(nodes.left), np.bool_)
    _follow(nodes, np.ascontiguousarray(sample.inputs), sample.weights, drawn, to_the_left, met)
    return model | {"missing_left": np.where(met, nodes.missing_left, to_the_left >= 0)}


@compiled
def _follow(
    nodes: Nodes,
    inputs: NDArray[np.float32],
    weights: NDArray[np.float64],
    drawn: NDArray[np.bool_],
    to_the_left: NDArray[np.float64],
    met: NDArray[np.bool_],
) -> None:
    """For each split, add up the weight that goes left less the weight that goes right, and note a missing value."""
    roots, feature, threshold, missing_left, left, right = nodes[:6]
    for tree in range(len(roots)):
        for row in range(len(inputs)):
            node = roots[tree]
            while left[node] != LEAF:
                value = inputs[row, feature[node]]
                if value == value:
                    goes_left = value <= threshold[node]
                    to_the_left[node] += weights[row] if goes_left else -weights[row]
                else:
                    goes_left = missing_left[node]
                    met[node] |= drawn[tree, row]
                node = left[node] if goes_left else right[node]
