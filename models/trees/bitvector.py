"""The kernel for batches: 512 rows at a time go through every node of every tree, as sets with one bit a row.

No row is compared at a split. The rows are ranked once among each feature's thresholds, which gives the set of rows at
or below each of them, and a split is then an AND of two sets. The time hardly depends on the paths that rows take.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ...util.jit import compiled

BLOCK = 512
WORD = 32
WORDS = BLOCK // WORD

# A set of rows is a plain LLVM vector, which becomes one AVX-512 register, two of AVX2 or four of NEON.
# In memory it is WORDS numbers of a uint32 array.
SET_VECTOR = ir.VectorType(ir.IntType(32), WORDS)
CODE_VECTOR = ir.VectorType(ir.IntType(32), WORD)


class RowSet(types.Type):
    pass


ROW_SET = RowSet("RowSet")
register_model(RowSet)(lambda manager, kind: models.PrimitiveModel(manager, kind, SET_VECTOR))


def _define_operator(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: ROW_SET if a == b == ROW_SET else None)
    lower_builtin(operation, RowSet, RowSet)(lambda _, builder, __, sets: getattr(builder, instruction)(*sets))


_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.xor, "xor")


def _address(vector: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of a vector in an array, where the array and the vector's index are the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [arguments[1]])


def _primitive(definition: Any) -> Any:
    """Hides the definition's signature from type checkers: callers do not pass its first argument."""
    return intrinsic(definition)


@_primitive
def no_rows(_: Any) -> Any:
    return ROW_SET(), lambda *_: ir.Constant(SET_VECTOR, 0)


@_primitive
def all_rows(_: Any) -> Any:
    return ROW_SET(), lambda *_: ir.Constant(SET_VECTOR, -1)


@_primitive
def load(_: Any, sets: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(SET_VECTOR, context, builder, signature, arguments), align=4)

    return ROW_SET(sets, types.intp), generate


@_primitive
def store(_: Any, sets: Any, index: Any, row_set: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(SET_VECTOR, context, builder, signature, arguments), align=4)

    return types.void(sets, types.intp, row_set), generate


@_primitive
def set_bit(_: Any, codes: Any, word: Any, members: Any, bit: Any) -> Any:
    """Sets `bit` in the codes of those of a word's 32 rows that are among its `members`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(CODE_VECTOR, context, builder, signature, arguments)
        zeros = ir.Constant(CODE_VECTOR, 0)
        bits = builder.shuffle_vector(builder.insert_element(zeros, arguments[3], ir.IntType(32)(0)), zeros, zeros)
        chosen = builder.bitcast(arguments[2], ir.VectorType(ir.IntType(1), WORD))
        before = builder.load(address, align=4)
        builder.store(builder.select(chosen, builder.or_(before, bits), before), address, align=4)

    return types.void(codes, types.intp, types.uint32, types.uint32), generate


@compiled
def score_bitvector(
    cut_starts: np.ndarray,
    cuts: np.ndarray,
    edge_starts: np.ndarray,
    edges: np.ndarray,
    split_starts: np.ndarray,
    splits: np.ndarray,
    value_starts: np.ndarray,
    values: np.ndarray,
    leaf_starts: np.ndarray,
    leaves: np.ndarray,
    rows: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Takes the fields of a BitvectorPlan, and adds each row's leaves to `totals` in the order of the trees."""
    n_trees, n_features = len(split_starts) - 1, rows.shape[1]
    most_splits = 0
    for tree in range(n_trees):
        most_splits = max(most_splits, split_starts[tree + 1] - split_starts[tree])
    n_unions, first_union = len(edge_starts) - 1, n_features + min(len(cuts), n_features * BLOCK)
    set_of_cut = np.empty(len(cuts) + n_unions, np.uint32)
    at_most = _new_sets(first_union + n_unions)
    missing = _new_sets(2 * n_features)
    reached = _new_sets(2 * most_splits + 1)
    at_least = _new_sets(most_splits + 1)
    codes = _new_sets(BLOCK // WORDS)

    for start in range(0, len(rows), BLOCK):
        _compare(cut_starts, cuts, rows[start : start + BLOCK], set_of_cut, at_most, missing)
        for union in range(n_unions):
            inside = no_rows()
            for edge in range(edge_starts[union], edge_starts[union + 1]):
                inside = inside ^ load(at_most, set_of_cut[edges[edge]])
            store(at_most, first_union + union, inside)
            set_of_cut[len(cuts) + union] = first_union + union
        block = totals[start : start + BLOCK]
        for tree in range(n_trees):
            _descend(splits[split_starts[tree] : split_starts[tree + 1]], set_of_cut, at_most, missing, reached)
            own_values = values[value_starts[tree] : value_starts[tree + 1]]
            own_leaves = leaves[leaf_starts[tree] : leaf_starts[tree + 1]]
            _read_codes(own_leaves, len(own_values), reached, at_least, codes[: len(block)])
            for row in range(len(block)):
                block[row] += own_values[codes[row]]


@compiled
def _new_sets(count: int) -> np.ndarray:
    """Room for `count` sets, each within one cache line."""
    words = np.empty((count + 1) * WORDS, np.uint32)
    return words[-np.intp(words.ctypes.data // 4) % WORDS :]


@compiled
def _insert(sets: np.ndarray, index: int, row: int) -> None:
    sets[np.uintp(index * WORDS + row // WORD)] |= 1 << row % WORD


@compiled
def _compare(
    cut_starts: np.ndarray,
    cuts: np.ndarray,
    rows: np.ndarray,
    set_of_cut: np.ndarray,
    at_most: np.ndarray,
    missing: np.ndarray,
) -> None:
    """Makes at_most[set_of_cut[cut]] the rows at or below each cut, and missing[column] those that go left as NaN."""
    column = np.empty(len(rows), rows.dtype)
    ranks = np.empty(len(rows), np.uint32)
    first = 0
    for feature in range(rows.shape[1]):
        start, end = cut_starts[feature], cut_starts[feature + 1]
        for row in range(len(rows)):
            column[row] = rows[row, feature]
        _rank(cuts[start:end], column, ranks)
        store(missing, 2 * feature, no_rows())
        store(missing, 2 * feature + 1, no_rows())
        for row in range(len(rows)):
            if math.isnan(column[row]):
                ranks[row] = end - start - 1
                _insert(missing, 2 * feature + 1, row)
        first = _collect(ranks, set_of_cut[start:end], at_most, first)


@compiled
def _rank(cuts: np.ndarray, column: np.ndarray, ranks: np.ndarray) -> None:
    """Counts the cuts below each row: a binary search with no branch, one step for all rows and then the next."""
    for row in range(len(column)):
        ranks[row] = 0
    last = np.uint32(len(cuts) - 1)
    for shift in range(math.frexp(float(last))[1] - 1, -1, -1):
        ahead = np.uint32((1 << shift) - 1)
        for row in range(len(column)):
            probe = min(np.uint32(ranks[row] + ahead), last)
            ranks[row] += np.uint32(cuts[probe] < column[row]) << np.uint32(shift)


@compiled
def _collect(ranks: np.ndarray, set_of_cut: np.ndarray, at_most: np.ndarray, first: int) -> int:
    """Builds one feature's sets from index `first` on, and returns the next free index.

    Cuts with no row between them share a set, so the sets stay in cache however many cuts there are.
    """
    for cut in range(len(set_of_cut)):
        set_of_cut[cut] = 0
    for rank in ranks:
        set_of_cut[rank] = 1
    last = first
    for cut in range(len(set_of_cut)):
        last += set_of_cut[cut]
        set_of_cut[cut] = last

    for index in range(first, last + 1):
        store(at_most, index, no_rows())
    for row in range(len(ranks)):
        _insert(at_most, set_of_cut[ranks[row]], row)
    so_far = no_rows()
    for index in range(first, last + 1):
        so_far = so_far | load(at_most, index)
        store(at_most, index, so_far)
    return last + 1


@compiled
def _descend(
    splits: np.ndarray, set_of_cut: np.ndarray, at_most: np.ndarray, missing: np.ndarray, reached: np.ndarray
) -> None:
    """Finds the rows that reach each node of one tree."""
    store(reached, 0, all_rows())
    for index in range(len(splits)):
        split = splits[index]
        here = load(reached, split["node"])
        left = here & (load(at_most, set_of_cut[split["cut"]]) | load(missing, split["column"]))
        store(reached, 2 * index + 1, left)
        store(reached, 2 * index + 2, here ^ left)


@compiled
def _read_codes(leaves: np.ndarray, n_codes: int, reached: np.ndarray, at_least: np.ndarray, codes: np.ndarray) -> None:
    """Finds the code of each row's leaf in one tree, one bit of all the codes at a time."""
    so_far = no_rows()
    for leaf in leaves:
        so_far = so_far | load(reached, leaf["node"])
        store(at_least, leaf["code"], so_far)

    for row in range(len(codes)):
        codes[row] = 0
    bit = 1
    while bit < n_codes:
        # A code has this bit if it is at least as large as an odd number of the bit's multiples.
        with_bit = no_rows()
        for multiple in range(bit, n_codes, bit):
            with_bit = with_bit ^ load(at_least, multiple)
        store(at_least, 0, with_bit)  # No leaf here has code 0, so that set is free.
        for word in range((len(codes) + WORD - 1) // WORD):
            set_bit(codes, word, at_least[word], bit)
        bit *= 2
