"""`tauwatch evaluate`: both learners beside other models, under other costs and other splits."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from tqdm import tqdm

from ..datasets.table import Table
from ..domain import Schema, TauwatchError
from ..models.evaluation.baselines import BASELINES, OURS
from ..models.evaluation.calendar import EventRate, by_event_type, event_rates, event_rows
from ..models.evaluation.comparison import ModelResult, compare, fit_rival
from ..models.evaluation.costs import (
    CalibrationBin,
    CostCurve,
    RatioResult,
    calibration_bins,
    cost_curve,
    thresholds_by_ratio,
)
from ..models.evaluation.learners import LearnerComparison, compare_learners
from ..models.evaluation.metrics import Counts, Metrics
from ..models.options import Learner, SplitName, TrainingOptions
from ..models.rows import LabelledScores
from ..models.thresholds.selection import choose_policy
from ..models.training.data import FEWEST_IN_A_PART, Prepared, prepare
from ..models.training.engines import fit_trees
from ..models.training.splits import FOLDS, folds_for
from ..models.training.trainer import Report, Training, train

FORMAT_VERSION = 1
_ON_EVERY_SPLIT = (OURS, "logistic", "xgboost", "lightgbm")


class SplitResult(Struct, kw_only=True):
    name: str
    unavailable: str | None = None
    """Why this table cannot be split so."""
    parts: dict[str, Counts] = {}
    models: list[ModelResult] = []
    event_types: dict[str, dict[str, Metrics]] = {}
    """By model, then by event type, on the test rows."""


class Evaluation(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    schema: Schema
    rows: int
    frauds: int
    seed: int
    training: Report
    """What `train` gives with the same options."""
    learners: LearnerComparison
    cost_curves: dict[str, CostCurve]
    cost_ratios: list[RatioResult]
    calibration: list[CalibrationBin]
    event_types: dict[str, EventRate]
    splits: list[SplitResult]
    """The first is the split that was asked for, with every model."""
    left_out: dict[str, str]
    """Models without a result, and why."""


def evaluate(table: Table, options: TrainingOptions, models: Sequence[str] = (), full: bool = False) -> Evaluation:
    """Without ``full``, the other splits get only four of the models."""
    if unknown := [name for name in models if name not in BASELINES]:
        raise TauwatchError(f"there is no model {unknown[0]!r}; choose from {', '.join(BASELINES)}")
    names = [name for name in BASELINES if name == OURS or name in models or not models]
    others = names if full or models else _ON_EVERY_SPLIT
    data = _with_test_rows(table, options)
    trained, failures = _train_each_learner(data.table, options)
    done = trained[options.learner]
    # Hyperparameters that a search chose have seen the other splits' test rows.
    unsearched = options
    for each in trained.values():
        options = options.with_parameters(each.report.parameters)

    other_splits: list[SplitName] = [name for name in get_args(SplitName) if name != options.split]
    left_out: dict[str, str] = {}
    with tqdm(
        total=FOLDS + len(names) + len(others) * len(other_splits), desc="Comparing", unit=" models", disable=None
    ) as bar:
        folds = _cross_validate(data, options, bar)
        splits = [_on_split(data, options, names, left_out, bar, trained.get("forest"))]
        for name in other_splits:
            split_options = replace(unsearched, split=name, search=0)
            try:
                splits.append(_on_split(_with_test_rows(table, split_options), split_options, others, left_out, bar))
            except TauwatchError as error:
                splits.append(SplitResult(name=name, unavailable=str(error)))
                bar.update(len(others))
    policy = done.bundle.policy
    return Evaluation(
        schema=table.schema,
        rows=len(table),
        frauds=int(data.examples.frauds.sum()),
        seed=options.seed,
        training=done.report,
        learners=compare_learners(trained, failures, data.table.take(data.split.test).entities()),
        cost_curves={"validation": cost_curve(done.validation, policy), "test": cost_curve(done.test, policy)},
        cost_ratios=thresholds_by_ratio(done.validation, folds),
        calibration=calibration_bins(done.test, policy),
        event_types=event_rates(data),
        splits=splits,
        left_out=left_out,
    )


def _train_each_learner(table: Table, options: TrainingOptions) -> tuple[dict[Learner, Training], dict[Learner, str]]:
    """And why the one that was not asked for failed, if it did, as when it cannot keep to the limits."""
    trained: dict[Learner, Training] = {options.learner: train(table, options)}
    failures: dict[Learner, str] = {}
    for learner in set(get_args(Learner)) - {options.learner}:
        try:
            trained[learner] = train(table, replace(options, learner=learner))
        except TauwatchError as error:
            failures[learner] = str(error)
    return trained, failures


def _with_test_rows(table: Table, options: TrainingOptions) -> Prepared:
    data = prepare(table, options)
    frauds = data.examples.frauds[data.split.test]
    if frauds.all() or not frauds.any():
        raise TauwatchError(
            f"the {options.split} split leaves {frauds.sum():,} frauds in {len(frauds):,} test rows, "
            "and a comparison needs both kinds: try other --fractions or another --split"
        )
    return data


def _cross_validate(data: Prepared, options: TrainingOptions, bar: tqdm[Any]) -> list[LabelledScores]:
    """Scores of the learner on folds of the training and validation rows. A fold with too few frauds is left out."""
    rows = np.append(data.split.train, data.split.validation)
    frauds, folds = data.examples.frauds[rows], []
    for fitted, held in folds_for(options, data.table.take(rows), frauds):
        if min(frauds[fitted].sum(), frauds[held].sum(), (~frauds[held]).sum()) >= FEWEST_IN_A_PART:
            model = fit_trees(data.examples.take(rows[fitted]), options.parameters, options.engine, options.seed)
            folds.append(data.scored(rows[held], model.score))
        bar.update()
    return folds


def _on_split(
    data: Prepared,
    options: TrainingOptions,
    names: Sequence[str],
    left_out: dict[str, str],
    bar: tqdm[Any],
    forest: Training | None = None,
) -> SplitResult:
    result = SplitResult(
        name=options.split, parts={part: data.counts(rows) for part, rows in data.split._asdict().items()}
    )
    types = event_rows(data.table.take(data.split.test))
    for name in names:
        bar.set_postfix_str(f"{name}, {options.split} split")
        try:
            shipped = forest if name == OURS else None
            validation, test = (shipped.validation, shipped.test) if shipped else fit_rival(name, data, options)
            policy = choose_policy(validation, "argmin", data.costs, options.limits)
        except TauwatchError as error:
            left_out.setdefault(BASELINES[name].title, str(error))
        else:
            result.models.append(compare(name, test, policy))
            result.event_types[name] = by_event_type(test, types, policy)
        bar.update()
    return result
