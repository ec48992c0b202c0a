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
WIDTH = BLOCK // 8
FAN_OUT = 16
"""A row is compared with this many cuts at once."""
GROUP = 4
"""Parts are added to the totals this many at a time."""

# A set of rows is a plain LLVM vector, which becomes one AVX-512 register, two of AVX2 or four of NEON.
# In memory it is WIDTH bytes of a uint8 array, and a row is bit `row // WIDTH` of byte `row % WIDTH`.
SET_VECTOR = ir.VectorType(ir.IntType(32), BLOCK // 32)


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


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of a set in an array, where the array and the set's index are the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, SET_VECTOR.as_pointer()), [arguments[1]])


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
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return ROW_SET(sets, types.intp), generate


@_primitive
def store(_: Any, sets: Any, index: Any, row_set: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(sets, types.intp, row_set), generate


@_primitive
def transpose(_: Any, sets: Any, index: Any, planes: Any) -> Any:
    """Turns eight `planes`, each holding one bit of every row's code, into a byte for each row, at 8 × `index`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _address(context, builder, signature, [arguments[0], builder.mul(arguments[1], arguments[1].type(8))])
        source = _address(context, builder, signature, [arguments[2], arguments[1].type(0)])
        offsets = [[arguments[1].type(bit)] for bit in range(8)]
        bits = [builder.load(builder.gep(source, offset), align=4) for offset in offsets]
        for distance, pattern in ((4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
            shift, mask = ir.Constant(SET_VECTOR, distance), ir.Constant(SET_VECTOR, pattern)
            for low in (bit for bit in range(8) if not bit & distance):
                swapped = builder.and_(builder.xor(builder.lshr(bits[low], shift), bits[low + distance]), mask)
                bits[low] = builder.xor(bits[low], builder.shl(swapped, shift))
                bits[low + distance] = builder.xor(bits[low + distance], swapped)
        for offset, codes in zip(offsets, bits, strict=True):
            builder.store(codes, builder.gep(target, offset), align=4)

    return types.void(sets, types.intp, planes), generate


@_primitive
def count_below(_: Any, cuts: Any, start: Any, x: Any) -> Any:
    """How many of the FAN_OUT cuts from `start` on are less than `x`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # 256 bits at a time: with AVX2, LLVM packs the comparisons of a wider vector by slow shuffles.
        lanes, word = 256 // signature.args[2].bitwidth, ir.IntType(32)
        vector, count = ir.VectorType(arguments[2].type, lanes), word(0)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        first = builder.insert_element(ir.Constant(vector, None), arguments[2], word(0))
        repeated = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(word, lanes), 0))
        for index in range(FAN_OUT // lanes):
            below = builder.fcmp_ordered("<", builder.load(builder.gep(address, [word(index)]), align=4), repeated)
            count = builder.add(count, builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(lanes)), word)))
        return count

    return types.uint32(cuts, types.intp, cuts.dtype), generate


@compiled
def score_bitvector(
    cut_starts: np.ndarray,
    level_starts: np.ndarray,
    levels: np.ndarray,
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
    n_parts, n_features = len(split_starts) - 1, rows.shape[1]
    most_splits = 0
    for part in range(n_parts):
        most_splits = max(most_splits, np.intp(split_starts[part + 1] - split_starts[part]))
    n_cuts, n_unions = cut_starts[-1], len(edge_starts) - 1
    first_union = n_features + min(n_cuts, n_features * BLOCK)
    set_of_cut = np.empty(n_cuts + n_unions, np.uint32)
    at_most = _new_sets(first_union + n_unions)
    missing = _new_sets(2 * n_features)
    reached = _new_sets(2 * most_splits + 1)
    at_least, planes, codes = _new_sets(256), _new_sets(8), _new_sets(8 * GROUP)

    for start in range(0, len(rows), BLOCK):
        _compare(cut_starts, level_starts, levels, cuts, rows[start : start + BLOCK], set_of_cut, at_most, missing)
        for union in range(n_unions):
            inside = no_rows()
            for edge in range(edge_starts[union], edge_starts[union + 1]):
                inside = inside ^ load(at_most, set_of_cut[edges[edge]])
            store(at_most, first_union + union, inside)
            set_of_cut[n_cuts + union] = first_union + union
        block = totals[start : start + BLOCK]
        for first in range(0, n_parts, GROUP):
            for part in range(first, first + GROUP):
                _descend(splits, split_starts[part], split_starts[part + 1], set_of_cut, at_most, missing, reached)
                _find_planes(leaves, leaf_starts[part], leaf_starts[part + 1], reached, at_least, planes)
                transpose(codes, part - first, planes)
            _add(values, value_starts, first, codes, block)


@compiled
def _new_sets(count: int) -> np.ndarray:
    """Room for `count` sets, each within one cache line."""
    room = np.empty((count + 1) * WIDTH, np.uint8)
    return room[-np.intp(room.ctypes.data) % WIDTH :]


@compiled
def _insert(sets: np.ndarray, index: int, row: int) -> None:
    sets[np.uintp(index * WIDTH + row % WIDTH)] |= 1 << row // WIDTH


@compiled
def _compare(
    cut_starts: np.ndarray,
    level_starts: np.ndarray,
    levels: np.ndarray,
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
        if end - start == 1:  # No split uses this feature.
            continue
        has_gaps = False
        for row in range(len(rows)):
            x = rows[row, feature]
            column[row], ranks[row] = x, 0
            has_gaps |= math.isnan(x)
        for level in range(level_starts[feature], level_starts[feature + 1]):
            offset = levels[level]
            for row in range(len(rows)):
                passed = FAN_OUT * ranks[row]
                ranks[row] = passed + count_below(cuts, offset + passed, column[row])
        store(missing, 2 * feature, no_rows())
        store(missing, 2 * feature + 1, no_rows())
        for row in range(len(rows) if has_gaps else 0):
            if math.isnan(column[row]):
                ranks[row] = end - start - 1
                _insert(missing, 2 * feature + 1, row)
        first = _collect(ranks, set_of_cut[start:end], at_most, first)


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
    splits: np.ndarray,
    start: int,
    end: int,
    set_of_cut: np.ndarray,
    at_most: np.ndarray,
    missing: np.ndarray,
    reached: np.ndarray,
) -> None:
    """Finds the rows that reach each node of one tree."""
    store(reached, 0, all_rows())
    for index in range(end - start):
        split = splits[np.uintp(start + index)]
        here = load(reached, split["node"])
        left = here & (load(at_most, set_of_cut[split["cut"]]) | load(missing, split["column"]))
        store(reached, 2 * index + 1, left)
        store(reached, 2 * index + 2, here ^ left)


@compiled
def _find_planes(
    leaves: np.ndarray, start: int, end: int, reached: np.ndarray, at_least: np.ndarray, planes: np.ndarray
) -> None:
    """For each bit of a code, finds the rows whose leaf in one part has it."""
    so_far = no_rows()
    for index in range(start, end):
        leaf = leaves[np.uintp(index)]
        so_far = so_far | load(reached, leaf["node"])
        store(at_least, leaf["code"], so_far)

    # A code has a bit if it is at least as large as an odd number of the bit's multiples.
    # The even multiples are those of the next higher bit.
    highest = np.intp(leaves[np.uintp(start)]["code"]) if end > start else 0
    with_bit = no_rows()
    for bit in range(7, -1, -1):
        multiple = 1 << bit
        while multiple <= highest:
            with_bit = with_bit ^ load(at_least, multiple)
            multiple += 2 << bit
        store(planes, bit, with_bit)


@compiled
def _add(values: np.ndarray, starts: np.ndarray, first: int, codes: np.ndarray, totals: np.ndarray) -> None:
    """Adds the four parts of a group in order, with each row's total held in a register."""
    a, b = values[starts[first] :], values[starts[first + 1] :]
    c, d = values[starts[first + 2] :], values[starts[first + 3] :]
    for row in range(len(totals)):
        total = totals[row] + a[codes[row]] + b[codes[row + BLOCK]]
        totals[row] = total + c[codes[row + 2 * BLOCK]] + d[codes[row + 3 * BLOCK]]
