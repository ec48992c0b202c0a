"""From a labelled table to a bundle: split, fit, choose the threshold, and only then look at the test rows."""

from dataclasses import dataclass
from importlib.metadata import version

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from tqdm import tqdm

from ..datasets.table import Table
from ..domain import Calibration, Costs, Limits
from .bundle import Bundle, make_card
from .engines import fit_forest
from .folds import FOLDS, folds_by_entity, forward_folds, stratified_folds
from .forest import Forest
from .metrics import Counts, Outcome, measure
from .options import ForestShape, TrainingOptions
from .prepared import Prepared, prepare
from .reference import make_reference
from .rows import Scored
from .search import Trial, search
from .seen import remember
from .thresholds import choose_policy

__all__ = ["Report", "Training", "TrainingOptions", "train"]


class Report(Struct, frozen=True, kw_only=True):
    model: str
    threshold: float
    rule: str
    split: str
    engine: str
    forest: ForestShape
    features: tuple[str, ...]
    costs: Costs
    limits: Limits
    calibration: Calibration
    train: Counts
    validation: Outcome
    test: Outcome
    search: list[Trial]


@dataclass(frozen=True)
class Training:
    bundle: Bundle
    report: Report
    validation: Scored
    test: Scored


def train(table: Table, options: TrainingOptions | None = None) -> Training:
    options = options or TrainingOptions()
    data = prepare(table, options)
    trials = _search(data, options) if options.search else []
    if trials:
        options = replace(options, forest=trials[0].forest)
    forest, validation = _fit(data, options)
    policy = choose_policy(validation, options.rule, data.costs, options.limits)

    split = "out of fold" if options.all_rows else options.split
    description = f"{forest.n_trees} trees on {len(data.split.train):,} {table.schema.name} rows"
    card = make_card(data.features, forest, policy, make_reference(validation, policy), description)
    used = np.zeros(len(table), bool)
    used[data.split.train] = used[data.split.validation] = True
    provenance = {"tauwatch": version("tauwatch"), "options": msgspec.to_builtins(options)}
    bundle = Bundle(card, data.features, forest, remember(table, used), provenance)

    test = data.scored(data.split.test, forest.score)
    report = Report(
        model=card.id,
        threshold=policy.threshold,
        rule=options.rule,
        split=split,
        engine=options.engine,
        forest=options.forest,
        features=data.features.names,
        costs=policy.costs,
        limits=policy.limits,
        calibration=policy.calibration,
        train=Counts(rows=len(data.split.train), frauds=int(data.examples.frauds[data.split.train].sum())),
        validation=measure(validation, policy),
        test=measure(test, policy),
        search=trials,
    )
    return Training(bundle, report, validation, test)


def _search(data: Prepared, options: TrainingOptions) -> list[Trial]:
    examples = data.examples.take(data.split.train)
    if options.split == "random":
        return search(examples, stratified_folds(examples.frauds, options.seed), options)
    return search(examples, forward_folds(data.table.times[data.split.train]), options)


def _fit(data: Prepared, options: TrainingOptions) -> tuple[Forest, Scored]:
    """The forest, and scores that no forest gave to a row it was fitted on."""
    fits = 1 + FOLDS * options.all_rows
    examples = data.examples.take(data.split.train)
    with tqdm(total=fits * options.forest.trees, desc="Training", unit=" trees", disable=None) as bar:
        forest = fit_forest(examples, options.forest, options.engine, options.seed, bar.update)
        if not options.all_rows:
            return forest, data.scored(data.split.validation, forest.score)
        scores = np.empty(len(examples.frauds))
        for fitted, held in folds_by_entity(data.table.take(data.split.train), examples.frauds, options.seed):
            partial = fit_forest(examples.take(fitted), options.forest, options.engine, options.seed, bar.update)
            scores[held] = partial.score(examples.inputs[held])
    return forest, data.scored(data.split.validation, lambda _: scores)
