import codecs
import json
import pickle
import subprocess
import sys

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from tauwatch.domain.errors import TauwatchError
from tauwatch.models.trees import nodes
from tauwatch.models.trees.boosted import BoostedTrees

RANDOM = np.random.default_rng(0)
ROWS = np.column_stack([RANDOM.normal(size=300), RANDOM.integers(0, 6, 300)])
FRAME = pd.DataFrame({"amount": ROWS[:, 0], "shop": pd.Categorical.from_codes(ROWS[:, 1].astype(int), list("abcdef"))})
LABELS = (ROWS[:, 0] + ROWS[:, 1] % 2 > 1).astype(int)
FORMATS = ["txt", "json", "ubj"]


@pytest.fixture(scope="module")
def fitted():
    light = lightgbm.LGBMClassifier(n_estimators=3, num_leaves=4, min_data_per_group=3, n_jobs=1, verbose=-1).fit(
        FRAME, LABELS
    )
    extreme = xgboost.XGBClassifier(n_estimators=3, max_depth=2, n_jobs=1, enable_categorical=True).fit(FRAME, LABELS)
    return {"txt": light, "json": extreme, "ubj": extreme}


@pytest.fixture(scope="module")
def saved(fitted):
    files = {kind: bytes(fitted[kind].get_booster().save_raw(kind)) for kind in ("json", "ubj")}
    return files | {"txt": fitted["txt"].booster_.model_to_string().encode()}


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "model.bin").write_bytes(data)
        return BoostedTrees.from_file(tmp_path / "model.bin")

    return read


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_is_told_by_its_content(fitted, saved, read, kind):
    variants = [saved[kind]]
    if kind != "ubj":
        text = saved[kind].decode() if kind == "txt" else json.dumps(json.loads(saved[kind]), indent=1)
        variants += [codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(), text.encode("utf-16")]
    for data in variants:
        model = read(data)
        assert (model.feature_names, model.categories) == (("amount", "shop"), {1: tuple("abcdef")})
        assert model.score(ROWS) == pytest.approx(fitted[kind].predict_proba(FRAME)[:, 1], abs=1e-6)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_is_inverted_where_0_is_fraud(fitted, saved, tmp_path, kind):
    (tmp_path / "model").write_bytes(saved[kind])
    model = BoostedTrees.from_file(tmp_path / "model", fraud_values=("0",))
    assert model.score(ROWS) == pytest.approx(fitted[kind].predict_proba(FRAME)[:, 0], abs=1e-6)


def test_labels_that_an_older_xgboost_cut_short_are_refused(saved, read):
    document = json.loads(saved["json"]) | {"version": [3, 3, 0]}
    assert read(json.dumps(document).encode()).categories == {1: tuple("abcdef")}
    # How it saves a, b, c, d, é and f.
    document["learner"]["gradient_booster"]["model"]["cats"]["enc"][1]["values"] = [97, 98, 99, 100, -61, -87]
    with pytest.raises(TauwatchError, match="not ASCII"):
        read(json.dumps(document).encode())


def test_files_are_read_without_either_library(saved, tmp_path):
    for kind, data in saved.items():
        (tmp_path / kind).write_bytes(data)
    script = (
        "import sys; from tauwatch.models.trees.boosted import BoostedTrees\n"
        f"trees = [BoostedTrees.from_file(kind).n_trees for kind in {FORMATS}]\n"
        "print(trees, {'xgboost', 'lightgbm'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[3, 3, 3] set()\n"


def test_other_formats_are_refused_by_name(fitted, read, tmp_path):
    light, booster = fitted["txt"], fitted["json"].get_booster()
    joblib.dump(light, tmp_path / "zlib", compress=3)
    joblib.dump(light, tmp_path / "gzip", compress="gzip")
    booster.dump_model(tmp_path / "text")
    booster.dump_model(tmp_path / "json", dump_format="json")
    for data, cause in [
        (pickle.dumps(light), "a pickle.*save_model"),
        (pickle.dumps(light, protocol=0), "a pickle"),
        ((tmp_path / "zlib").read_bytes(), "joblib"),
        ((tmp_path / "gzip").read_bytes(), "compressed"),
        ((tmp_path / "text").read_bytes(), "an XGBoost dump"),
        ((tmp_path / "json").read_bytes(), "an XGBoost dump"),
        (json.dumps(light.booster_.dump_model()).encode(), "a LightGBM dump"),
        (booster.save_config().encode(), "not an XGBoost model"),
        (b"CBM1\x10\0\0\0", "CatBoost"),
        (b"\x08\x08\x12\x0bOnnxMLTools", "ONNX"),
        (b"binf\0\0\0?", "old binary"),
        (b"\0\0\0?" + bytes(132) + b"\x0f" + bytes(7) + b"binary:logistic", "old binary"),
        (b"amount,shop\n1,2\n", "not a LightGBM or XGBoost model"),
        (b"", "empty"),
        (b'{"learner":' + b"[" * 500_000, "damaged"),
        (b"{i\x01a" + b"[" * 500_000, "damaged"),
    ]:
        with pytest.raises(TauwatchError, match=cause):
            read(data)
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(TauwatchError, match="Cannot read"):
            BoostedTrees.from_file(path)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_that_is_cut_short_is_refused(saved, read, kind):
    whole = saved[kind].rstrip()
    for length in [*range(7, len(whole), 41), *range(len(whole) - 45, len(whole))]:
        if whole[:length].rstrip().endswith(b"end of parameters"):
            continue  # LightGBM's command line ends a whole file here.
        with pytest.raises(TauwatchError, match="damaged or incomplete"):
            read(whole[:length])


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.filterwarnings("error")
def test_a_damaged_file_is_refused_or_scores_safely(saved, read, kind):
    random, refused = np.random.default_rng(1), 0
    for _ in range(120):
        data = bytearray(saved[kind])
        for place in random.integers(min(len(data), 1700 if kind == "txt" else 9000), size=2):
            data[place] = random.choice(list(b"0123456789-e \xff"))
        try:
            model = read(data)
        except TauwatchError:
            refused += 1
        else:
            scores = model.score(np.resize(ROWS, (70, model.n_features)))
            assert ((scores >= 0) & (scores <= 1)).all()
    assert 30 < refused < 120


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("bound_node", lambda array: array + 1000, "out of range"),
        ("bound_node", lambda array: array - 1000, "out of range"),
        ("bound_node", lambda array: array[::-1], "out of order"),
        ("bound_node", lambda array: np.full_like(array, 6), "a leaf has a bound"),
        ("bound", lambda array: array[1:], "a bound is absent"),
        ("bound", lambda array: array * np.nan, "not a number"),
        ("bound", lambda array: array.astype(np.float32), "array of float64"),
        ("value", lambda array: array + np.inf, "not finite"),
        ("value", lambda array: array * np.nan, "not finite"),
        ("left", np.zeros_like, "a leaf has a child"),
        ("boosting", lambda array: array[:-1], "cannot be read"),
        ("boosting", lambda array: np.frombuffer(array.tobytes().replace(b'"1"', b'"2"'), np.uint8), "outside the 2"),
    ],
)
def test_damaged_arrays_are_refused(fitted, name, damage, cause):
    arrays = BoostedTrees.from_estimator(fitted["txt"]).arrays()
    with pytest.raises(TauwatchError, match=cause):
        BoostedTrees.from_arrays(arrays | {name: damage(arrays[name])})


def test_categorical_splits_that_would_fill_memory_are_refused(fitted, monkeypatch):
    monkeypatch.setattr(nodes, "MAX_TABLE_BITS", 5)
    with pytest.raises(TauwatchError, match="categorical splits times their categories"):
        BoostedTrees.from_estimator(fitted["txt"])
