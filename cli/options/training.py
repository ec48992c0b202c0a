"""Options that `train`, `evaluate` and `adopt` share."""

from typing import TYPE_CHECKING, Any

import click

from ...domain import Costs, Limits
from .common import TIME, NumberRange, Parsed, option_group

if TYPE_CHECKING:
    from ...domain import Policy
    from ...models import TrainingOptions

_SPLITS = ["temporal", "random", "event-aware", "stratified-temporal", "adversarial-event"]
_POSITIVE = NumberRange(0, 1e15, min_open=True)
_FRACTIONS = Parsed("a/b/c", lambda text: tuple(map(float, text.split("/"))))
_MISS_COST = Parsed("number|amount", lambda text: "amount" if text.lower() == "amount" else float(text))
_POLICY = (
    click.option(
        "--rule",
        type=click.Choice(["calibrated", "argmin"]),
        default="calibrated",
        help="Put the threshold where the calibrated probability breaks even, or at the least validation cost.",
    ),
    click.option("--cost-fn", type=_MISS_COST, help="The cost of a missed fraud, or `amount`.  [default: 20]"),
    click.option("--cost-fp", type=_POSITIVE, help="The cost of a false alert.  [default: 1]"),
    click.option("--min-precision", type=NumberRange(0, 1), help="The least share of alerts that must be frauds."),
    click.option("--max-alerts-per-day", type=_POSITIVE, help="The most alerts that reviewers can take."),
    click.option(
        "--labels-as-of", type=TIME, help="When the labels were collected, so that young rows count for less."
    ),
)

policy_options = option_group("given", dict, *_POLICY)
"""Only the options that choose a threshold. Hands the command their values as ``given``, for `read_options`."""


def training_options(engine: str | None, engine_help: str) -> Any:
    """Hands the command their values as ``given``, for `read_options`."""
    return option_group(
        "given",
        dict,
        click.option("--split", type=click.Choice(_SPLITS), default="temporal", help="Which rows are held out."),
        click.option("--fractions", type=_FRACTIONS, default="70/15/15", help="Training, validation and test rows."),
        click.option(
            "--learner",
            type=click.Choice(["forest", "boosting"]),
            default="forest",
            help="A cost-sensitive random forest, or gradient-boosted trees.",
        ),
        click.option("--engine", type=click.Choice(["sklearn", "xgboost"]), default=engine, help=engine_help),
        click.option("--trees", type=click.IntRange(1, 10_000), help="How many.  [default: 250; boosting: 500]"),
        click.option("--depth", type=click.IntRange(1, 100), help="Their greatest depth.  [default: 20; boosting: 6]"),
        click.option(
            "--class-weight",
            "fraud_weight",
            type=_POSITIVE,
            help="The weight of a fraud in fitting.  [default: 20; boosting: 1]",
        ),
        *_POLICY,
        click.option("--search", is_flag=True, help="Choose the model's shape from 20, by 5-fold cross-validation."),
        click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=42, help="Of the split and the model."),
    )


def read_options(given: dict[str, Any], like: Policy | None = None, all_rows: bool = False) -> TrainingOptions:
    """Costs and limits that were not given are those of ``like``, or else the defaults."""
    from msgspec.structs import replace

    from ...models.options import SEARCH_CANDIDATES, BoostingParameters, Hyperparameters, TrainingOptions

    costs, limits = (like.costs, like.limits) if like else (Costs(), Limits())
    if given["cost_fn"] == "amount":
        costs = replace(costs, by_amount=True)
    elif given["cost_fn"] is not None:
        costs = Costs(given["cost_fn"], costs.fp)
    if given["cost_fn"] is not None or given["cost_fp"] is not None:
        costs = replace(costs, fp=given["cost_fp"] or costs.fp).as_given()

    def chosen(*names: str) -> dict[str, Any]:
        return {name: given[name] for name in names if given.get(name) is not None}

    shape = chosen("trees", "depth", "fraud_weight")
    return TrainingOptions(
        **chosen("split", "fractions", "learner", "engine", "rule", "seed", "labels_as_of"),
        forest=Hyperparameters(**shape),
        boosting=BoostingParameters(**shape),
        costs=costs,
        limits=replace(limits, **chosen(*Limits.__struct_fields__)),
        search=SEARCH_CANDIDATES if given.get("search") else 0,
        all_rows=all_rows,
    )
