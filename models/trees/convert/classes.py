"""Which of a classifier's two classes is fraud."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....domain.errors import TauwatchError


def fitted_classes(classifier: Any) -> list[Any]:
    kind = type(classifier).__name__
    if not hasattr(classifier, "classes_"):
        raise TauwatchError(f"The {kind} is not fitted: call its fit() first.")
    if (outputs := getattr(classifier, "n_outputs_", 1)) != 1:
        raise TauwatchError(f"The {kind} has {outputs} outputs; a fraud model has one.")
    if len(classes := np.asarray(classifier.classes_).tolist()) != 2:
        raise TauwatchError(f"A fraud model has two classes, legitimate and fraud; the {kind} has {len(classes)}.")
    return classes


def fraud_class(classes: Sequence[Any], fraud_values: Sequence[Any]) -> int:
    """0 or 1, by the words that label columns are read with.

    `fraud_values` may name neither class, as when a file says "bad" and the classifier was fitted to 0 and 1.
    """
    from ....datasets.io.text import FRAUD_LABELS, LEGITIMATE_LABELS, label_key

    keys = [label_key(str(label)) for label in classes]
    named = {label_key(str(value)) for value in ([fraud_values] if isinstance(fraud_values, str) else fraud_values)}
    frauds = [index for index, key in enumerate(keys) if key in named]
    if not frauds:
        frauds = [
            index
            for index, key in enumerate(keys)
            if key in FRAUD_LABELS and keys[1 - index] in {*LEGITIMATE_LABELS, "-1"}
        ]
    if len(frauds) != 1:
        raise TauwatchError(
            f"Which class is fraud, {classes[0]!r} or {classes[1]!r}? Name that one, and only it, in fraud_values."
        )
    return frauds[0]
