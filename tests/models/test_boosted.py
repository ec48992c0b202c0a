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


def test_xgboosts_classifier_has_probabilities_even_with_a_custom_objective():
    classifier = xgb(objective=squared_error).fit(ROWS, LABELS)
    assert_scores(BoostedTrees.from_estimator(classifier), ROWS, classifier.predict_proba(ROWS)[:, 1])


def test_a_thousand_trees_are_added_as_xgboost_adds_them():
    rows, labels = table(2, n_rows=200)
    classifier = xgb(n_estimators=1000, max_depth=2, min_child_weight=0).fit(rows, labels)
    model, rows = BoostedTrees.from_estimator(classifier), table(3, n_rows=600)[0]
    assert_scores(model, rows, classifier.predict_proba(rows)[:, 1])
    assert np.array_equal(model._kernel.totals(model._rows(rows)), classifier.predict(rows, output_margin=True))


@pytest.mark.parametrize("parallel", [1, 2])
def test_xgboost_stops_early_as_its_own_predict_does(parallel, tmp_path, caplog):
    (rows, labels), held_out = table(4), table(5)
    classifier = xgb(n_estimators=60, early_stopping_rounds=3, num_parallel_tree=parallel)
    booster = classifier.fit(rows, labels, eval_set=[held_out], verbose=False).get_booster()
    assert classifier.best_iteration + 1 < booster.num_boosted_rounds()
    for saver, expected in [
        (classifier, classifier.predict_proba(rows)[:, 1]),
        (booster, booster.inplace_predict(rows)),
    ]:
        assert not caplog.text
        assert_scores(BoostedTrees.from_estimator(saver), rows, expected)
        for path in (tmp_path / "model.json", tmp_path / "model.ubj"):
            saver.save_model(path)
            assert_scores(BoostedTrees.from_file(path), rows, expected)
    assert f"booster[:{classifier.best_iteration + 1}]" in caplog.text


def test_lightgbm_stops_early_as_its_own_predict_does(tmp_path):
    (rows, labels), held_out = table(4), table(5)
    booster = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.5, "early_stopping_round": 3, "verbose": -1},
        lightgbm.Dataset(rows, labels),
        valid_sets=[lightgbm.Dataset(*held_out)],
        keep_training_booster=True,
    )
    booster.save_model(tmp_path / "model.txt")
    for model in (BoostedTrees.from_estimator(booster), BoostedTrees.from_file(tmp_path / "model.txt")):
        assert model.n_trees == booster.best_iteration < booster.num_trees()
        assert_scores(model, rows, booster.predict(rows))


def shop_table():
    random = np.random.default_rng(6)
    frame = pd.DataFrame(
        {
            "paid amount": random.lognormal(3, 1, 600).round(2),
            "only": pd.Categorical(["one"] * 600),
            "tier": pd.Categorical(random.choice(["low", "mid", "top"], 600), ["top", "low", "mid"], ordered=True),
            "flag": random.integers(0, 2, 600),
            "town": pd.Categorical(random.choice(["Zürich", "Oslo", "a b", None], 600), ["Zürich", "a b", "Oslo"]),
            "mcc": pd.Categorical(random.choice([5411, 742, 7995], 600)),
        }
    )
    risk = (frame["tier"] == "low") * 1.0 + frame["flag"] + (frame["town"] == "Oslo") + (frame["mcc"] == 742)
    return frame, (risk + np.log(frame["paid amount"]) > 5).astype(int)


@pytest.mark.parametrize("make", [lgbm, lambda: xgb(enable_categorical=True), HistGradientBoostingClassifier])
def test_the_labels_of_pandas_categories_give_the_codes_that_the_library_uses(make):
    frame, labels = shop_table()
    classifier = make().fit(frame, labels)
    model = BoostedTrees.from_arrays(BoostedTrees.from_estimator(classifier).arrays())
    assert [name.replace("_", " ") for name in model.feature_names] == list(frame)
    assert list(model.categories) == [1, 2, 4, 5]
    coded = frame.copy()
    for feature, known in model.categories.items():
        name = frame.columns[feature]
        coded[name] = [known.index(str(value)) if value == value else np.nan for value in frame[name].tolist()]
    assert_scores(model, coded.to_numpy(float), classifier.predict_proba(frame)[:, 1])


def test_lightgbms_lists_skip_a_column_of_codes_and_are_refused_where_two_columns_fit():
    frame, labels = shop_table()
    frame = frame[["flag", "town"]].copy()
    model = BoostedTrees.from_estimator(lgbm().fit(frame, labels, categorical_feature=["flag", "town"]))
    assert model.categories == {0: None, 1: ("Zürich", "a b", "Oslo")}
    frame["flag"] = np.arange(600) % 3
    with pytest.raises(TauwatchError, match="which of flag, town was a pandas category"):
        BoostedTrees.from_estimator(lgbm().fit(frame, labels, categorical_feature=["flag", "town"]))


def test_contributions_keep_the_signs_and_ratios_of_the_log_odds():
    rows, labels = table(7)
    classifier = lgbm(num_leaves=2, n_estimators=30).fit(rows, labels)
    # For stumps, the changes along the paths are the Shapley values.
    shapley = classifier.predict(rows, pred_contrib=True)
    model = BoostedTrees.from_estimator(classifier)
    assert model.base_rate == pytest.approx(1 / (1 + np.exp(-shapley[0, -1])))
    slope = (model.score(rows) - model.base_rate) / shapley[:, :-1].sum(axis=1)
    assert slope.min() > 0
    np.testing.assert_allclose(model.contributions(rows), shapley[:, :-1] * slope[:, None], atol=1e-9)


READERS = [
    (Forest.from_sklearn, lambda: RandomForestClassifier(3, random_state=0)),
    (BoostedTrees.from_estimator, lgbm),
    (BoostedTrees.from_estimator, lambda: HistGradientBoostingClassifier(max_iter=3)),
]


@pytest.mark.parametrize(("read", "make"), READERS)
@pytest.mark.parametrize(
    ("legitimate", "fraud", "fraud_values"),
    [
        ("legit", "fraud", ()),
        ("No", "Yes", ()),
        (False, True, ()),
        (-1, 1, ()),
        (0.0, 1.0, ("bad",)),
        ("good", "bad", ("BAD", "stolen")),
        (1, 0, ("0",)),
    ],
)
def test_the_fraud_class_is_found_by_its_label(read, make, legitimate, fraud, fraud_values):
    rows, labels = table(8, n_rows=100)
    classifier = make().fit(rows, np.where(labels, fraud, legitimate))
    expected = classifier.predict_proba(rows)[:, list(classifier.classes_).index(fraud)]
    model = read(classifier, fraud_values)
    assert model.score(rows) == pytest.approx(expected, abs=1e-12)
    assert model.contributions(rows).sum(axis=1) + model.base_rate == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("read", "make"), READERS)
@pytest.mark.parametrize(
    ("classes", "fraud_values"),
    [(("a", "b"), ()), ((1, 2), ()), (("chargeback", "fraud"), ()), (("a", "b"), ("a", "b"))],
)
def test_an_ambiguous_fraud_class_is_refused(read, make, classes, fraud_values):
    rows, labels = table(8, n_rows=100)
    with pytest.raises(TauwatchError, match=f"Which class is fraud, {classes[0]!r} or {classes[1]!r}"):
        read(make().fit(rows, np.where(labels, *classes)), fraud_values)


def squared_error(labels, margins):
    return margins - labels, np.ones(len(labels))


ROWS, LABELS = table(9, missing=0, n_rows=100)
THREE, TWO_TARGETS = np.arange(100) % 3, np.column_stack([LABELS, 1 - LABELS])


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (lgbm, "not fitted"),
        (xgb, "not fitted"),
        (HistGradientBoostingClassifier, "not fitted"),
        (lambda: lgbm().fit(ROWS, THREE), "two classes.*has 3"),
        (lambda: lgbm().fit(ROWS, THREE).booster_, "multiclass"),
        (lambda: lgbm(objective=squared_error).fit(ROWS, LABELS), "objective is custom"),
        (lambda: lgbm(objective="regression").fit(ROWS, LABELS), "objective is regression"),
        (lambda: lgbm(objective="cross_entropy_lambda").fit(ROWS, LABELS), "objective is cross_entropy_lambda"),
        (lambda: lgbm(linear_tree=True).fit(ROWS, LABELS), "linear trees"),
        (lambda: lgbm(pred_early_stop=True).fit(ROWS, LABELS), "pred_early_stop"),
        (lambda: lightgbm.LGBMRanker(n_estimators=2, verbose=-1).fit(ROWS, LABELS, group=[100]).booster_, "lambdarank"),
        (lambda: xgb().fit(ROWS, THREE).get_booster(), "multiclass"),
        (lambda: xgb(base_score=1e-8).fit(ROWS, LABELS), "base_score is 1e-08"),
        (lambda: xgb(booster="gblinear").fit(ROWS, LABELS), "gblinear"),
        (lambda: xgb(objective="binary:logitraw").fit(ROWS, LABELS), "objective is binary:logitraw"),
        (lambda: xgboost.train({}, xgboost.DMatrix(ROWS, LABELS), 1, obj=lambda *_: (LABELS, THREE)), "custom"),
        (lambda: xgb(multi_strategy="multi_output_tree").fit(ROWS, TWO_TARGETS), "vector leaves"),
        (lambda: xgboost.XGBRegressor(n_estimators=2).fit(ROWS, LABELS), "not a XGBRegressor"),
        (lambda: xgboost.XGBRegressor(n_estimators=2).fit(ROWS, LABELS).get_booster(), "reg:squarederror"),
        (lambda: GradientBoostingClassifier(n_estimators=2, init=lgbm()).fit(ROWS, LABELS), "another estimator"),
        (RandomForestClassifier, "not a RandomForestClassifier"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(fit, cause):
    with pytest.raises(TauwatchError, match=cause):
        BoostedTrees.from_estimator(fit())
