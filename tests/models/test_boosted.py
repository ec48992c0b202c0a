import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from threadpoolctl import threadpool_limits

from tauwatch.domain.errors import TauwatchError
from tauwatch.models.trees.boosted import BoostedTrees
from tauwatch.models.trees.forest import Forest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

CODES = [1, 3]
ODD_CODES = [-1, -0.5, -0.0, 0.5, 2.9, -7, 31, 32, 63, 64, 255, 256, 257, 1000, 2**24, 2**31, 2**32 + 1, 1e30]
ODD_NUMBERS = [np.nan, 0.0, -0.0, 1e-36, -1e-36, 1e-35, -1e-35, 19.99, -999, 3e38, -3e38]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def table(seed, missing=0.1, n_rows=400):
    """Amounts in cents, a few codes, a number that is often 0, many codes, and a number that is never missing."""
    random = np.random.default_rng(seed)
    amount, often_zero = random.lognormal(3, 1, n_rows).round(2), random.normal(size=n_rows).round()
    few, many = random.integers(0, 5, n_rows), random.integers(0, 24, n_rows) * 3
    rows = np.column_stack([amount, few, often_zero, many, random.normal(size=n_rows)])
    risk = np.log(amount) - 3 + (few % 2) + (often_zero == 0) + random.normal(size=70)[many] + rows[:, 4]
    gaps = random.random(rows.shape) < [missing, missing, missing, missing, 0]
    rows[gaps] = np.nan
    return rows, (risk + 2 * gaps[:, 0] + random.normal(size=n_rows) > 2).astype(int)


def probes(model, rows):
    """Rows on and one step beside every threshold and bound, in both precisions, and rows with odd values."""
    arrays = model.arrays()
    splits = arrays["feature"] >= 0
    features = np.append(arrays["feature"][splits], arrays["feature"][arrays["bound_node"]])
    edges = np.append(arrays["threshold"][splits], arrays["bound"]).clip(-1e38, 1e38)
    random, parts = np.random.default_rng(0), [rows]
    for feature in range(rows.shape[1]):
        own = np.unique(edges[features == feature])
        near = [np.nextafter(own.astype(kind), side) for kind in ("f4", "f8") for side in (-np.inf, np.inf)]
        values = np.concatenate([own, *near, ODD_NUMBERS, ODD_CODES]).repeat(4)
        parts.append(rows[random.integers(len(rows), size=len(values))])
        parts[-1][:, feature] = values
    return np.concatenate(parts)


def assert_scores(model, rows, expected):
    model = BoostedTrees.from_arrays(model.arrays())
    scores = []
    for smallest_swept_batch in (0, np.inf):
        model._kernel._bitvector_from = smallest_swept_batch
        scores.append(model.score(rows))
    assert np.array_equal(*scores)
    np.testing.assert_allclose(scores[0], expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(model.contributions(rows).sum(axis=1) + model.base_rate, scores[0], rtol=0, atol=1e-12)


def lgbm(**options):
    return lightgbm.LGBMClassifier(
        **{"n_estimators": 8, "min_child_samples": 3, "min_data_per_group": 3, "n_jobs": 1, "verbose": -1} | options
    )


def xgb(**options):
    return xgboost.XGBClassifier(**{"n_estimators": 8, "n_jobs": 1} | options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"sigmoid": 0.7, "scale_pos_weight": 5},
        {"objective": "cross_entropy", "max_cat_to_onehot": 8},
        {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0},
        {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
        {"num_leaves": 2},
        {"min_child_samples": 1000},
    ],
    ids=str,
)
@settings(max_examples=4)
@given(seed=st.integers(0, 2**31), missing=st.sampled_from([0.1, 0]), categorical=st.sampled_from([CODES, []]))
def test_scores_are_lightgbms(options, seed, missing, categorical):
    rows, labels = table(seed, missing)
    classifier = lgbm(**options).fit(rows, labels, categorical_feature=categorical)
    model = BoostedTrees.from_estimator(classifier)
    assert (model.library, model.dtype, model.feature_names) == ("LightGBM", np.float64, ())
    assert model.categories == dict.fromkeys(categorical)
    rows = probes(model, rows)
    assert_scores(model, rows, classifier.predict_proba(rows)[:, 1])
    rows = rows.astype(np.float32)
    assert_scores(model, rows, classifier.predict_proba(rows)[:, 1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"missing": 0},
        {"missing": -999, "base_score": 0.01},
        {"objective": "reg:logistic", "max_cat_to_onehot": 8},
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 3, "subsample": 0.6},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 40, "min_child_weight": 0},
        {"tree_method": "exact", "gamma": 2},
        {"gamma": 1000},
    ],
    ids=str,
)
@settings(max_examples=4)
@given(seed=st.integers(0, 2**31), missing=st.sampled_from([0.1, 0]), categorical=st.sampled_from([CODES, []]))
def test_scores_are_xgboosts(options, seed, missing, categorical):
    rows, labels = table(seed, missing)
    categorical = [] if options.get("tree_method") == "exact" else categorical
    types = ["c" if feature in categorical else "q" for feature in range(5)]
    classifier = xgb(enable_categorical=True, feature_types=types, **options).fit(rows, labels)
    model = BoostedTrees.from_estimator(classifier)
    assert (model.library, model.dtype, model.categories) == ("XGBoost", np.float32, dict.fromkeys(categorical))
    rows = probes(model, rows)
    assert_scores(model, rows, classifier.predict_proba(rows)[:, 1])


@settings(max_examples=8)
@given(seed=st.integers(0, 2**31), missing=st.sampled_from([0.1, 0]), categorical=st.sampled_from([CODES, None]))
def test_scores_are_those_of_histogram_boosting(seed, missing, categorical):
    rows, labels = table(seed, missing)
    classifier = HistGradientBoostingClassifier(
        max_iter=8, min_samples_leaf=3, categorical_features=categorical, early_stopping=bool(seed % 2), random_state=0
    ).fit(rows, labels)
    model = BoostedTrees.from_estimator(classifier)
    assert list(model.categories) == (categorical or [])
    rows = probes(model, rows)
    coded = rows.copy()
    for feature, known in model.categories.items():
        coded[:, feature] = pd.Index(map(float, known)).get_indexer(rows[:, feature] + 0.0)
        unseen = coded[:, feature] < 0
        coded[unseen, feature] = np.resize([np.nan, -1, len(known), 256, 1e30], unseen.sum())
    assert_scores(model, coded, classifier.predict_proba(rows)[:, 1])


@pytest.mark.parametrize("options", [{}, {"loss": "exponential"}, {"init": "zero", "subsample": 0.5}], ids=str)
def test_scores_are_those_of_gradient_boosting(options):
    rows, labels = table(1, missing=0)
    classifier = GradientBoostingClassifier(n_estimators=8, random_state=0, **options).fit(rows, labels)
    model = BoostedTrees.from_estimator(classifier)
    rows = np.nan_to_num(probes(model, rows)).clip(-1e30, 1e30)
    assert_scores(model, rows, classifier.predict_proba(rows)[:, 1])
