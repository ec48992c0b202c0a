"""Times the kernel beside other engines on one thread, in CPU µs per row, and checks that they all agree.

    python benchmarks/kernel.py --models paper lightgbm-ulb-100 --engines library onnxruntime --batches 4096

"library" is the one that fitted the model: scikit-learn, XGBoost or LightGBM. tl2cgen needs gcc, and minutes to compile
each model the first time.
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
from forests import BOOSTED, CACHE, FORESTS
from sklearn.ensemble import RandomForestClassifier

from tauwatch.models.trees.boosted import BoostedTrees
from tauwatch.models.trees.forest import Forest

Score = Callable[[np.ndarray], np.ndarray]
MODELS = FORESTS | BOOSTED
ROUNDS = 5
SECONDS_PER_ROUND = 0.1
# Others add up their leaves in float32, or round a threshold to the nearest float32 and so misroute a rare row.
TOLERANCE, MISROUTED = 1e-5, 0.001

log = logging.getLogger(__name__)


def library(name: str, model: Any, rows: np.ndarray) -> list[Score]:
    if isinstance(model, lightgbm.Booster):
        return [lambda batch: np.asarray(model.predict(batch, num_threads=1))]
    if not isinstance(model, RandomForestClassifier):
        model.set_param({"nthread": 1})
        return [model.inplace_predict]

    def without_checks(batch: np.ndarray) -> np.ndarray:
        """predict_proba spends milliseconds a call on joblib and on checking its input."""
        return sum(tree.predict(batch) for tree in trees)[:, 1] / len(trees)

    trees = [estimator.tree_ for estimator in model.estimators_]
    return [lambda batch: model.predict_proba(batch)[:, 1], without_checks]


def onnxruntime(name: str, model: Any, rows: np.ndarray) -> list[Score]:
    import onnxruntime as runtime

    path = CACHE / f"{name}.onnx"
    if not path.exists():
        path.write_bytes(to_onnx(model, rows).SerializeToString())
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    wanted = [session.get_outputs()[-1].name]
    return [lambda batch: session.run(wanted, {"X": batch})[0][:, -1]]


def to_onnx(model: Any, rows: np.ndarray) -> Any:
    if isinstance(model, RandomForestClassifier):
        import skl2onnx

        return skl2onnx.to_onnx(model, rows[:1], options={"zipmap": False})
    from onnxmltools import convert_lightgbm, convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("X", FloatTensorType([None, rows.shape[1]]))]
    if isinstance(model, lightgbm.Booster):
        return convert_lightgbm(model, initial_types=inputs, zipmap=False)
    return convert_xgboost(model, initial_types=inputs)


def tl2cgen(name: str, model: Any, rows: np.ndarray) -> list[Score]:
    """Compiled for this processor, with quantized thresholds, and told how often these very rows take each branch."""
    import tl2cgen as compiler
    import treelite

    if isinstance(model, RandomForestClassifier):
        read, dtype = treelite.sklearn.import_model, "float64"
    elif isinstance(model, lightgbm.Booster):
        read, dtype = treelite.frontend.from_lightgbm, "float64"
    else:
        read, dtype = treelite.frontend.from_xgboost, "float32"
    path = CACHE / f"{name}.so"
    if not path.exists():
        log.warning("Compiling %s once", path)
        trees = read(model)
        with tempfile.TemporaryDirectory() as folder:
            counts = Path(folder) / "branches.json"
            compiler.annotate_branch(trees, compiler.DMatrix(rows.astype(dtype)), counts, nthread=1)
            files = trees.num_tree // (5 if name in BOOSTED else 1)
            settings = {"annotate_in": str(counts), "quantize": 1, "parallel_comp": files}
            # -O3 takes twice as long over the bushy forest, for much the same speed on a sample of its trees.
            options = ["-march=native", "-O1" if name == "bushy" else "-O3"]
            compiler.export_lib(trees, "gcc", path, settings, nthread=1, options=options)
    predictor = compiler.Predictor(path, nthread=1)
    return [lambda batch: predictor.predict(compiler.DMatrix(np.asarray(batch, dtype)))[:, 0, -1]]


ENGINES = {"library": library, "onnxruntime": onnxruntime, "tl2cgen": tl2cgen}


def check_agreement(engine: str, score: Score, rows: np.ndarray, expected: np.ndarray, exact: bool) -> None:
    differing = np.mean(np.abs(score(rows) - expected) > (0 if exact else TOLERANCE))
    if differing > (0 if exact else MISROUTED):
        raise SystemExit(f"{engine} differs from tauwatch on {differing:.2%} of the rows.")


def microseconds_per_row(score: Score, batches: list[np.ndarray]) -> float:
    """Each call gets the next batch, so that no engine profits from branches learnt on the same rows."""
    calls, start = 0, time.process_time()
    while (spent := time.process_time() - start) < SECONDS_PER_ROUND:
        for _ in range(1 + calls // 4):  # Reading the clock costs as much as scoring a row.
            score(batches[calls % len(batches)])
            calls += 1
    return spent / calls / len(batches[0]) * 1e6


def compare(name: str, engines: list[str], sizes: list[int]) -> None:
    model, rows = MODELS[name]()
    is_sklearn = isinstance(model, RandomForestClassifier)
    read = (
        BoostedTrees.from_estimator if name in BOOSTED else Forest.from_sklearn if is_sklearn else Forest.from_xgboost
    )
    trees = read(model)
    peers = {engine: ENGINES[engine](name, model, rows) for engine in engines}
    for size in sizes:
        batches = [rows[start : start + size] for start in range(0, len(rows) - size + 1, size)]
        sample = batches[: max(1, 4096 // size)]
        ours = np.concatenate([trees.score(batch) for batch in sample])
        for engine, variants in peers.items():
            for score in variants:
                check_agreement(engine, score, np.concatenate(sample), ours, is_sklearn and engine == "library")

        timed = {"tauwatch": [trees.score], **peers, "reasons": [trees.contributions]}
        best = dict.fromkeys(timed, np.inf)
        for _ in range(ROUNDS):
            for engine, variants in timed.items():
                best[engine] = min(best[engine], *(microseconds_per_row(score, batches) for score in variants))
        ratio = min(best[engine] for engine in engines) / best["tauwatch"]
        print_row(name, f"{trees.n_nodes:,}", size, *(f"{cost:.2f}" for cost in best.values()), f"{ratio:.1f}×")


def print_row(*cells: object) -> None:
    print("".join(f"| {cell:>11} " for cell in cells) + "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", "--forests", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8, 64, 512, 4096])
    options = parser.parse_args()
    header = ["model", "nodes", "batch", "tauwatch", *options.engines, "reasons", "speed-up"]
    print_row(*header)
    print_row(*["---:"] * len(header))
    for name in options.models:
        compare(name, options.engines, options.batches)


if __name__ == "__main__":
    main()
