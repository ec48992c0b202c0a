"""From a labelled table to a bundle: split, fit, choose the threshold, and only then look at the test rows."""

import logging
from dataclasses import dataclass
from importlib.metadata import version

import msgspec
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ...datasets.table import Table
from ...domain import Calibration, Costs, Limits
from ...domain.transactions import hash_ids
from ..bundle.bundle import Bundle, make_metadata
from ..bundle.training_rows import remember
from ..cold_start import ColdStartPair, Trees
from ..evaluation.metrics import Counts, Metrics, measure
from ..features.history import cold_start_bounds
from ..model import Model
from ..options import Fitted, Progress, TrainingOptions
from ..rows import Examples, Indexes, LabelledScores
from ..scorer import Scorer
from ..thresholds.calibration import fit_calibration
from ..thresholds.change_point import last_change
from ..thresholds.hidden_frauds import without_hidden_frauds
from ..thresholds.selection import choose_policy
from ..thresholds.validation_sample import make_reference
from .data import Prepared, prepare
from .engines import fit_trees
from .search import Trial, search
from .splits import Fold, folds_by_entity, folds_for

__all__ = ["Report", "Training", "TrainingOptions", "train"]

log = logging.getLogger(__name__)

_FEWEST_VALIDATION_FRAUDS = {"calibrated": 10, "argmin": 3}


class Report(Fitted, frozen=True, kw_only=True):
    model: str
    threshold: float
    rule: str
    split: str
    learner: str
    engine: str
    features: tuple[str, ...]
    costs: Costs
    limits: Limits
    calibration: Calibration
    train: Counts
    validation: Metrics
    test: Metrics
    threshold_rows: Counts
    """The validation rows, and the training rows too where those hold too few frauds."""
    threshold_since: float | None = None
    """With ``all_rows``, when the fraud rates by score last changed. Only the rows from then on are validation rows."""
    search: list[Trial]


@dataclass(frozen=True)
class Training:
    bundle: Bundle
    report: Report
    validation: LabelledScores
    test: LabelledScores


def train(table: Table, options: TrainingOptions | None = None) -> Training:
    options = options or TrainingOptions()
    data = prepare(table, options)
    table = data.table
    trials = _search(data, options) if options.search else []
    if trials:
        options = options.with_parameters(trials[0].parameters)
    model, rows, scores = _fit(data, options)
    since = _last_change(data, rows, scores) if options.all_rows else None
    if since is not None:
        rows = rows[table.times[rows] >= since]
    basis = _scored(data, rows, scores)
    policy = choose_policy(basis, options.rule, data.costs, options.limits)

    split = "out of fold" if options.all_rows else options.split
    description = f"{options.parameters.title} on {len(data.split.train):,} rows"
    metadata = make_metadata(data.features, model, policy, make_reference(basis, policy), description)
    used = np.zeros(len(table), bool)
    used[data.split.train] = used[data.split.validation] = True
    provenance = {"tauwatch": version("tauwatch"), "options": msgspec.to_builtins(options)}
    bundle = Bundle(metadata, data.features, model, remember(table, used), provenance)

    validation = basis if options.all_rows else data.scored(data.split.validation, model.score)
    # Through the bundle, so that the test figures are those of the model as it will run.
    test_scores = Scorer(bundle).score(data.table.take(data.split.test).transactions()).scores
    test = data.scored(data.split.test, lambda _: test_scores)
    report = Report(
        model=metadata.id,
        threshold=policy.threshold,
        rule=options.rule,
        split=split,
        engine=options.engine,
        learner=options.learner,
        **options.parameters.by_learner(),
        features=data.features.names,
        costs=policy.costs,
        limits=policy.limits,
        calibration=policy.calibration,
        train=data.counts(data.split.train),
        validation=measure(validation, policy),
        test=measure(test, policy),
        threshold_rows=Counts(rows=len(basis), frauds=int(basis.frauds.sum())),
        threshold_since=since,
        search=trials,
    )
    return Training(bundle, report, validation, test)


def _search(data: Prepared, options: TrainingOptions) -> list[Trial]:
    examples = data.examples.take(data.split.train)
    return search(examples, folds_for(options, data.table.take(data.split.train), examples.frauds), options)


def _fit(data: Prepared, options: TrainingOptions) -> tuple[Model, Indexes, NDArray[np.float64]]:
    """The model, the rows to choose its threshold on, and by row the score of a model that was not fitted to it."""
    train_rows, validation_rows, _ = data.split
    frauds = data.counts(validation_rows).frauds
    too_few = not options.all_rows and frauds < _FEWEST_VALIDATION_FRAUDS[options.rule]
    if too_few:
        log.warning(
            "With only %d validation frauds, the threshold also draws on the training rows, out of fold.", frauds
        )
    rows = np.append(train_rows, validation_rows) if too_few else validation_rows
    folds = (
        folds_by_entity(data.table.take(train_rows), data.examples.frauds[train_rows], options.seed)
        if too_few or options.all_rows
        else []
    )
    features = data.features
    widths = list(dict.fromkeys((features.width, features.own_width)))
    trees = len(widths) * (1 + len(folds)) * options.parameters.trees
    with tqdm(total=trees, desc="Training", unit=" trees", disable=None) as bar:
        (warm, scores), *others = (_fit_trees(data, options, width, folds, bar.update) for width in widths)
    if not others:
        return warm, rows, scores

    ((cold, cold_scores),) = others
    bounds = [
        (features.own_width + place, *span) for place, span in cold_start_bounds(features.encoding.history).items()
    ]
    warm_calibration, cold_calibration = (fit_calibration(_scored(data, rows, one)) for one in (scores, cold_scores))
    pair = ColdStartPair(warm, cold, np.array(bounds), warm_calibration, cold_calibration)
    is_cold = pair.is_cold(data.examples.inputs)
    return pair, rows, np.where(is_cold, pair.rescaled(cold_scores), scores)


def _fit_trees(
    data: Prepared, options: TrainingOptions, width: int, folds: list[Fold], progress: Progress
) -> tuple[Trees, NDArray[np.float64]]:
    """On the first so many inputs. Also the scores of the validation rows, and of the training rows out of fold."""
    train_rows, validation_rows, _ = data.split
    inputs, frauds, weights = data.examples.inputs[:, :width], data.examples.frauds, data.examples.weights
    examples, scores = Examples(inputs, frauds, weights).take(train_rows), np.zeros(len(data.table))
    model = fit_trees(examples, options.parameters, options.engine, options.seed, progress)
    scores[validation_rows] = model.score(inputs[validation_rows])
    for fitted, held in folds:
        partial = fit_trees(examples.take(fitted), options.parameters, options.engine, options.seed, progress)
        scores[train_rows[held]] = partial.score(examples.inputs[held])
    return model, scores


def _scored(data: Prepared, rows: Indexes, scores: NDArray[np.float64]) -> LabelledScores:
    return without_hidden_frauds(data.scored(rows, lambda _: scores[rows]))


def _last_change(data: Prepared, rows: Indexes, scores: NDArray[np.float64]) -> float | None:
    entities = data.table.entities() or [""] * len(data.table)
    cards = hash_ids(entities[row] or f"row {row}" for row in rows.tolist())
    return last_change(_scored(data, rows, scores), data.table.times[rows], cards, data.costs.break_even)
