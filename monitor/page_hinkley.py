"""river's Page-Hinkley test, on a short history of readings."""

import importlib.util
import sys

import numpy as np


def has_risen(shifts: np.ndarray) -> bool:
    """Whether the readings have risen for good, after as many calm ones."""
    _put_off_scipy_stats()
    from river.drift import PageHinkley  # a calm stream never gets here

    # A fresh detector reads the short history each time, so there is none to save. No one reading can trip it.
    detector = PageHinkley(min_instances=1, delta=0.5, threshold=2.0, mode="up")
    for shift in [0.0] * len(shifts) + np.minimum(shifts, 2).tolist():
        detector.update(shift)
        if detector.drift_detected:
            return True
    return False


def _put_off_scipy_stats() -> None:
    """river imports it for another detector, which takes half a second. This way it loads when it is first used."""
    if "scipy.stats" not in sys.modules:
        spec = importlib.util.find_spec("scipy.stats")
        assert spec is not None and spec.loader is not None
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules["scipy.stats"] = stats = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(stats)
        vars(sys.modules["scipy"])["stats"] = stats
