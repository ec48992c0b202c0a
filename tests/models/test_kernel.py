import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from tauwatch.models.trees import kernel
from tauwatch.models.trees.forest import Forest
from tauwatch.models.trees.nodes import Nodes, read_nodes
from tauwatch.models.trees.traversal_plan import plan_traversal

LARGEST = np.finfo(np.float32).max


def assert_both_kernels_match(classifier, rows):
    expected = classifier.predict_proba(rows)[:, 1]
    forest = Forest.from_sklearn(classifier)
    for smallest_swept_batch in (0, np.inf):
        forest._kernel._bitvector_from = smallest_swept_batch
        assert np.array_equal(forest.score(rows), expected)
    assert forest.contributions(rows).sum(axis=1) + forest.base_rate == pytest.approx(expected, abs=1e-12)


def noisy_table(random, n_rows, n_features, missing=0.0):
    rows = random.normal(size=(n_rows, n_features)).astype(np.float32)
    labels = rows.sum(axis=1) + random.normal(size=n_rows) > 1
    labels[0], labels[-1] = False, True
    rows[random.random(rows.shape) < missing] = np.nan
    return rows, labels


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_rows_on_and_beside_every_threshold_and_missing_in_each_feature(kind, missing):
    rows, labels = noisy_table(np.random.default_rng(3), 400, 3, missing)
    classifier = kind(6, min_samples_leaf=2, random_state=0).fit(rows, labels)
    probes = []
    for estimator in classifier.estimators_:
        tree, paths = estimator.tree_, estimator.decision_path(rows).toarray()
        for node in np.flatnonzero(tree.feature >= 0):
            at = np.float32(min(tree.threshold[node], 1e30))
            for value in (at, np.nextafter(at, LARGEST), np.nextafter(at, -LARGEST), np.nan):
                probes.append(rows[paths[:, node].argmax()].copy())  # A row that reaches this node.
                probes[-1][tree.feature[node]] = value
    assert_both_kernels_match(classifier, np.array(probes))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_split_of_missing_from_present_and_the_extremes_of_float32():
    rows = np.array([[np.nan], [np.nan], [-1], [0], [1e-45], [1]] * 5, np.float32)
    classifier = RandomForestClassifier(8, random_state=0).fit(rows, np.isnan(rows[:, 0]))
    assert np.isinf(Forest.from_sklearn(classifier).arrays()["threshold"]).any()
    assert_both_kernels_match(classifier, [[LARGEST], [-LARGEST], [np.nan], [0.0], [-0.0], [1e-45]])


@given(
    seed=st.integers(0, 2**31),
    n_trees=st.integers(1, 5),
    n_features=st.integers(1, 40),
    depth=st.sampled_from([1, 3, None]),
    leaf_size=st.sampled_from([1, 3, 1000]),
    missing=st.sampled_from([0, 0.3]),
    decimals=st.sampled_from([0, 6]),
    batch=st.sampled_from([1, 2, 31, 32, 33, 511, 512, 513, 1100]),
)
def test_any_forest_and_batch(seed, n_trees, n_features, depth, leaf_size, missing, decimals, batch):
    random = np.random.default_rng(seed)
    rows, labels = noisy_table(random, 300, n_features, missing)
    classifier = RandomForestClassifier(n_trees, max_depth=depth, min_samples_leaf=leaf_size, random_state=seed)
    classifier.fit(rows.round(decimals), labels, sample_weight=random.random(300) + 0.1)
    assert_both_kernels_match(classifier, noisy_table(random, batch, n_features, 0.1)[0])


def test_more_cuts_than_rows_in_a_block_and_hundreds_of_leaf_values():
    random = np.random.default_rng(4)
    rows, _ = noisy_table(random, 10_000, 2)
    classifier = RandomForestClassifier(2, min_samples_leaf=4, bootstrap=False, random_state=0)
    classifier.fit(rows, random.random(10_000) < 0.5, sample_weight=random.random(10_000))
    assert len(np.unique(classifier.estimators_[0].tree_.value[:, 0, 1])) > 1000
    assert_both_kernels_match(classifier, rows[:2000])


@pytest.mark.parametrize("n_splits", [14, 15, 16, 254, 255, 256, 510, 511, 4095, 4096])
def test_counts_of_cuts_and_leaf_values_that_just_fill_a_search_level_or_a_byte(n_splits):
    cuts = np.arange(n_splits, dtype=np.float32)
    shares = np.random.default_rng(n_splits).random(n_splits + 1)
    splits = 2 * np.arange(n_splits)  # One chain, with a leaf to the left of each split.
    feature, left, right = np.full((3, 2 * n_splits + 1), -1, np.int32)
    feature[splits], left[splits], right[splits] = 0, splits + 1, splits + 2
    threshold, value = np.zeros(len(left), np.float32), np.zeros(len(left))
    threshold[splits], value[feature < 0] = cuts, shares
    nodes = Nodes(np.zeros(1, np.int32), feature, threshold, np.zeros(len(left), bool), left, right, value)
    rows = np.append(cuts, [n_splits, np.nan]).astype(np.float32)[:, None]
    rows.setflags(write=False)
    swept = kernel.Kernel(nodes, 1)
    swept._bitvector_from = 0
    assert swept.totals(rows).tolist() == [*shares, shares[-1]]


@pytest.fixture(scope="module")
def fitted():
    rows, labels = noisy_table(np.random.default_rng(5), 1500, 5, 0.05)
    return RandomForestClassifier(30, min_samples_leaf=2, random_state=0).fit(rows[:800], labels[:800]), rows


def test_one_row_is_traversed_and_a_batch_is_scored_as_bit_vectors(fitted, monkeypatch):
    classifier, rows = fitted
    used = []
    for name in ("traverse", "score_bitvector"):
        monkeypatch.setattr(kernel, name, lambda *_, name=name: used.append(name))
    forest = Forest.from_sklearn(classifier)
    forest.score(rows[:1])
    forest.score(rows)
    assert used == ["traverse", "score_bitvector"]


def test_a_hot_path_ends_where_the_heavier_children_lead(fitted):
    classifier, _ = fitted
    plan = plan_traversal(read_nodes(Forest.from_sklearn(classifier).arrays(), 5))
    compared = 0
    for estimator, end in zip(classifier.estimators_, plan.hot_path_ends, strict=True):
        tree, node, tied = estimator.tree_, 0, False
        while tree.feature[node] >= 0:
            pair = [tree.children_left[node], tree.children_right[node]]
            weights = tree.weighted_n_node_samples[pair]
            node, tied = pair[weights.argmax()], tied or weights[0] == weights[1]
        if not tied:
            assert plan.values[end] == tree.value[node, 0, 1]
            compared += 1
    assert compared > 15


def test_threads_can_share_a_forest(fitted):
    classifier, rows = fitted
    forest, expected = Forest.from_sklearn(classifier), classifier.predict_proba(rows)[:, 1]
    starts = [*range(0, 1500, 10), *range(1490, 1500)]
    with ThreadPoolExecutor(4) as pool:
        for start, scores in zip(starts, pool.map(lambda start: forest.score(rows[start:]), starts), strict=True):
            assert np.array_equal(scores, expected[start:])


SCORE_AND_COUNT_COMPILATIONS = """
import sys, numpy as np
from copied.models.trees import kernel
from copied.models.trees.forest import Forest
saved = np.load(sys.argv[1])
forest, rows, expected = Forest.from_arrays(saved), saved["rows"], saved["expected"]
for kind in (rows, np.asfortranarray(rows), np.broadcast_to(rows, rows.shape), rows.astype(float)):
    assert (forest.score(kind) == expected).all() and forest.score(kind[:1]) == expected[0]
forest.contributions(rows)
print(sum(kernel.traverse.stats.cache_misses.values()), sum(kernel.score_bitvector.stats.cache_misses.values()))
"""


@pytest.fixture
def run_unwritable_install(fitted, tmp_path):
    """Scores in a new process from a copy of the kernel, and returns how often each kernel was compiled."""
    classifier, rows = fitted
    arrays = Forest.from_sklearn(classifier).arrays()
    np.savez(tmp_path / "saved.npz", rows=rows, expected=classifier.predict_proba(rows)[:, 1], **arrays)
    source = Path(kernel.__file__).parents[2]
    for pattern in ("models/trees/**/*.py", "domain/errors.py", "domain/categories.py", "util/jit.py"):
        for path in source.glob(pattern):
            folder = tmp_path / "copied" / path.parent.relative_to(source)
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder)
            (folder / "__pycache__").touch()  # A file in the way stops even root, which permissions do not.

    def run(home, **settings):
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
        command = [sys.executable, "-c", SCORE_AND_COUNT_COMPILATIONS, "saved.npz"]
        environment |= {"HOME": str(home), **settings}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


def test_kernels_compile_once_into_the_users_cache(run_unwritable_install, tmp_path):
    assert run_unwritable_install(tmp_path) == ["1", "1"]
    assert run_unwritable_install(tmp_path) == ["0", "0"]


def test_kernels_work_with_nowhere_to_write_and_only_baseline_instructions(run_unwritable_install, tmp_path):
    assert run_unwritable_install(tmp_path / "saved.npz", NUMBA_CPU_NAME="generic") == ["1", "1"]
