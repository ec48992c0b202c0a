"""`tauwatch evaluate`"""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from ...datasets.options import ColumnChoices
from ...util.files import replacing
from ..options.columns import training_column_options
from ..options.common import INPUT_FILE, NAMES, json_option, print_json
from ..options.training import read_options, training_options

if TYPE_CHECKING:
    from ...workflows.evaluate import Evaluation


@click.command()
@click.argument("file", type=INPUT_FILE)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    help="The folder for report.html and report.json.",
)
@click.option("--models", type=NAMES, help="Compare with these only, on every split, as in logistic,xgboost.")
@click.option("--full", is_flag=True, help="Run every model on every split, and not only four.")
@json_option
@training_options(None, "What fits the forests.  [default: xgboost where it is installed, else sklearn]")
@training_column_options
def evaluate(
    file: Path,
    out: Path,
    models: tuple[str, ...] | None,
    full: bool,
    as_json: bool,
    given: dict[str, Any],
    columns: ColumnChoices,
) -> None:
    """Compare the forest with other models, costs and splits on a labelled FILE, and write a report."""
    from ...dashboard.reports.evaluation import write_evaluation
    from ...datasets import read_table
    from ...workflows import evaluate as workflow

    options = read_options(given | {"engine": given["engine"] or ("xgboost" if find_spec("xgboost") else "sklearn")})
    # Opened first, so that a folder that cannot be written fails before the long work.
    with replacing(out / "report.json") as partial, partial.open("wb") as stream:
        result = workflow.evaluate(read_table(file, None, columns, need_labels=True), options, models or (), full)
        stream.write(msgspec.json.encode(result))
    write_evaluation(out / "report.html", msgspec.to_builtins(result), file.name)
    if as_json:
        print_json(result)
    else:
        click.echo(_describe(result, out))


def _describe(result: Evaluation, out: Path) -> str:
    test = result.training.test
    lines = [
        f"Test rows of the {result.training.split} split: {test.rows:,}, with {test.frauds:,} frauds.",
        "",
        f"{'':<34}{'PR-AUC':>8}{'cost at 0.5':>16}{'own threshold':>15}{'cost there':>16}",
    ]
    for model in sorted(result.splits[0].models, key=lambda model: model.at_threshold.cost):
        half, own = model.at_half, model.at_threshold
        lines.append(f"{model.title:<34}{own.pr_auc:8.3f}{half.cost:16,.0f}{model.threshold:15.4g}{own.cost:16,.0f}")
    lines += [
        f"{'What `train` would ship':<34}{test.pr_auc:8.3f}{result.training.threshold:31.4g}{test.cost:16,.0f}",
        f"{'No model':<34}{test.cost_without_model:55,.0f}",
        "",
        *(f"Left out: {title}: {why}" for title, why in result.left_out.items()),
        *(f"Left out: {split.unavailable}" for split in result.splits if split.unavailable),
        f"The report is {out / 'report.html'}, and its figures are in {out / 'report.json'}.",
    ]
    return "\n".join(lines)
