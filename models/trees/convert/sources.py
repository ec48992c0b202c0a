"""Tells what kind of boosted model a file or a fitted estimator is, and has it converted."""

import codecs
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ....domain.errors import TauwatchError
from . import from_lightgbm, from_sklearn, from_xgboost, ubjson
from .classes import fitted_classes, fraud_class
from .trees import Boosted, cannot_reproduce

HOW_TO_SAVE = (
    "Save a LightGBM model with model.booster_.save_model('model.txt'), or an XGBoost one with "
    "model.save_model('model.json')"
)
USE_ITS_SCORES = "Its scores can be monitored with adopt --score-column"
NEVER_LOADED = f"which is never loaded because it can run code. {HOW_TO_SAVE}"
OTHER_FORMATS = {
    rb"\x80[\x02-\x05]|c[\w.]+\n\w+\n": f"a pickle or joblib file, {NEVER_LOADED}",
    rb"x[\x01^\x9c\xda]|ZF0x": f"a compressed joblib file, {NEVER_LOADED}",
    rb"\x1f\x8b|BZh|\xfd7zXZ|\]\0\0|\x04\"M\x18|\(\xb5/\xfd|PK\x03\x04": (
        f"an archive or a compressed file, perhaps of joblib's. Unpack it if it holds a model file. {HOW_TO_SAVE}"
    ),
    rb'CBM1|\s*\{.*"(features_info|oblivious_trees)"': f"a CatBoost model, which cannot be run. {USE_ITS_SCORES}",
    rb"\x08[\x01-\x20][\x12\x3a]": f"an ONNX model, which cannot be run. {HOW_TO_SAVE}. {USE_ITS_SCORES}",
    rb"\s*<.*PMML": f"a PMML model, which cannot be run. {HOW_TO_SAVE}. {USE_ITS_SCORES}",
    rb'booster\[0\]|0:(\[|leaf)|\s*\[.*"nodeid': f"an XGBoost dump, which lacks the base score. {HOW_TO_SAVE}",
    rb'\s*\{\s*"name":\s*"tree"': f"a LightGBM dump, from dump_model. {HOW_TO_SAVE}",
    rb"binf|CONFIG-offset|.{136,140}\0{7}[a-z]+:[a-z]+": (
        "in XGBoost's old binary format. Load it with XGBoost 3.0 or older, and call save_model('model.json')"
    ),
}
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def convert_file(path: Path) -> Boosted:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TauwatchError(f"Cannot read {path}: {error.strerror}.") from error
    data = data.removeprefix(codecs.BOM_UTF8)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    for signature, description in OTHER_FORMATS.items():
        if re.match(signature, data[:1024], re.DOTALL):
            raise TauwatchError(f"{path} is {description}.")
    is_lightgbm = re.match(rb"\s*tree\r?\n", data)
    if not is_lightgbm and not re.match(rb"\s*\{", data):
        raise TauwatchError(f"{path} is {'not a LightGBM or XGBoost model' if data else 'empty'}. {HOW_TO_SAVE}.")
    try:
        with np.errstate(all="ignore"):  # What is not finite is refused with the rest of the arrays.
            return from_lightgbm.convert_boosted(data.decode()) if is_lightgbm else _convert_document(path, data)
    except DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise TauwatchError(f"{path} is damaged or incomplete: {cause}.") from error


def _convert_document(path: Path, data: bytes) -> Boosted:
    document = ubjson.decode(data) if re.match(rb"\{[iUIlL]", data) else json.loads(data)
    learner = document.get("learner", {})
    if "learner_model_param" not in learner or "learner_train_param" in learner:
        raise TauwatchError(f"{path} is JSON, but not an XGBoost model. {HOW_TO_SAVE}.")
    return from_xgboost.convert_boosted(document, stop_early="scikit_learn" in learner.get("attributes", {}))


def convert_estimator(model: Any, fraud_values: Sequence[Any]) -> tuple[Boosted, int]:
    """The model, and which of its classes is fraud. Types are told by name, so that no library need be installed."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(model).__mro__}
    for kind, convert in CONVERTERS.items():
        if kind in kinds:
            fraud = fraud_class([0, 1] if kind[1] == "Booster" else fitted_classes(model), fraud_values)
            return convert(model), fraud
    expected = ", ".join(f"{library} {name}" if name == "Booster" else name for library, name in CONVERTERS)
    advice = " Pass its last step, and give it the columns that the earlier steps make." * hasattr(model, "steps")
    raise TauwatchError(f"Expected a boosted classifier ({expected}), not a {type(model).__name__}.{advice}")


def _lightgbm_classifier(model: Any) -> Boosted:
    if model.get_params().get("pred_early_stop"):
        cannot_reproduce(from_lightgbm.LIBRARY, "pred_early_stop makes it skip trees for some rows")
    return from_lightgbm.convert_boosted(model.booster_.model_to_string())


def _xgboost_classifier(model: Any) -> Boosted:
    if not model.__sklearn_is_fitted__():
        raise TauwatchError(f"The {type(model).__name__} is not fitted: call its fit() first.")
    document = from_xgboost.read_document(model.get_booster())
    return from_xgboost.convert_boosted(document, stop_early=True, missing=model.missing)


CONVERTERS = {
    ("lightgbm", "LGBMClassifier"): _lightgbm_classifier,
    ("lightgbm", "Booster"): lambda booster: from_lightgbm.convert_boosted(booster.model_to_string()),
    ("xgboost", "XGBClassifier"): _xgboost_classifier,
    ("xgboost", "Booster"): lambda booster: from_xgboost.convert_boosted(
        from_xgboost.read_document(booster), stop_early=False
    ),
    ("sklearn", "HistGradientBoostingClassifier"): from_sklearn.convert_histogram_boosting,
    ("sklearn", "GradientBoostingClassifier"): from_sklearn.convert_gradient_boosting,
}
