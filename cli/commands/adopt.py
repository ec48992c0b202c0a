"""`tauwatch adopt`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...datasets.options import ColumnChoices
from ...util.text import costs_text, listed, threshold_text
from ..figures import figures_table
from ..options.columns import adoption_column_options
from ..options.common import INPUT_FILE, NAMES, OUTPUT_FILE, json_option, print_json, refuse_overwriting
from ..options.training import policy_options, read_options
from ..render import printable

if TYPE_CHECKING:
    from ...models.adoption.adopter import Report


@click.command()
@click.argument("model", type=INPUT_FILE, required=False)
@click.option("--score-column", metavar="NAME", help="In place of a MODEL: the field that holds a ready-made score.")
@click.option("--validation", required=True, type=INPUT_FILE, help="Labelled rows that the model was not fitted to.")
@click.option("--out", required=True, type=OUTPUT_FILE, help="The bundle to write, as in model.tauwatch.")
@click.option("--threshold", type=float, help="Keep your present threshold. A score at or above it raises an alert.")
@click.option("--features", type=NAMES, help="The model's columns in order, if it was fitted without names.")
@json_option
@policy_options
@adoption_column_options
def adopt(
    model: Path | None,
    score_column: str | None,
    validation: Path,
    out: Path,
    threshold: float | None,
    features: tuple[str, ...] | None,
    as_json: bool,
    given: dict[str, Any],
    columns: ColumnChoices,
) -> None:
    """Make a bundle of your own LightGBM or XGBoost MODEL file, or of a score that someone else computes."""
    from ...models import adoption

    refuse_overwriting(out, validation, *filter(None, [model]))
    bundle, report = adoption.adopt(
        model, validation, columns, read_options(given), features or (), score_column=score_column, threshold=threshold
    )
    bundle.save(out)
    if as_json:
        print_json(report)
    else:
        click.echo(_describe(report, out))


def _describe(report: Report, out: Path) -> str:
    threshold, suggested = threshold_text(report.threshold), threshold_text(report.suggested_threshold)
    is_given, parts = report.rule == "given", {"validation": report.validation}
    lines = [printable(f"Model {report.model} is in {out}: {report.description}.")]
    if len(report.features) > 1:
        lines.append(printable(f"Features: {listed(report.features, most=40)}."))
    on_risk = ", on risk by amount" if report.costs.by_amount and not is_given else ""
    lines.append(f"Threshold {threshold} ({report.rule}{on_risk}); {costs_text(report.costs)}.")
    if is_given and suggested != threshold:
        lines.append(f"These rows suggest {suggested}. `tauwatch backtest` on later rows shows whether a move pays.")
        parts = {f"at {suggested}": report.suggested, f"at {threshold}": report.validation}
    return "\n".join([*lines, "", *figures_table(parts)])
