"""`tauwatch train`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from ...datasets.options import ColumnChoices
from ...domain import Schema, TauwatchError
from ...util.files import replacing
from ...util.text import threshold_text
from ..figures import figures_table
from ..options.columns import training_column_options
from ..options.common import INPUT_FILE, OUTPUT_FILE, json_option, print_json, refuse_overwriting
from ..options.training import read_options, training_options
from ..render import when

if TYPE_CHECKING:
    from ...models.training.trainer import Report


@click.command()
@click.argument("files", nargs=-1, required=True, type=INPUT_FILE)
@click.option("--out", required=True, type=OUTPUT_FILE, help="The bundle to write, as in model.tauwatch.")
@click.option("--like", type=INPUT_FILE, metavar="BUNDLE", help="Take the columns, costs and limits from this bundle.")
@click.option(
    "--all-rows", is_flag=True, help="Fit through the newest row, choose the threshold out of fold, and test nothing."
)
@json_option
@training_options("sklearn", "xgboost fits the same kind of model, and a forest in seconds.")
@training_column_options
def train(
    files: tuple[Path, ...],
    out: Path,
    like: Path | None,
    all_rows: bool,
    as_json: bool,
    given: dict[str, Any],
    columns: ColumnChoices,
) -> None:
    """Fit a forest or boosted trees to labelled FILES, choose its threshold, and write a bundle."""
    from ...datasets import read_tables
    from ...models import Bundle, training
    from ...models.training.data import check_has_features

    refuse_overwriting(out, *files)
    model = Bundle.load(like) if like else None
    if model:
        check_has_features(model.schema)
    options = read_options(given, model and model.policy, all_rows)
    # Opened first, so that a path that cannot be written fails before the long work.
    with replacing(out) as partial, _create(partial, out) as file:
        table = read_tables(files, model and model.schema, columns, need_labels=True)
        done = training.train(table, options)
        file.write(done.bundle.to_bytes())
    if as_json:
        print_json(done.report)
    else:
        click.echo(_describe(done.report, out, done.bundle.schema))


def _create(partial: Path, out: Path) -> BinaryIO:
    try:
        return partial.open("wb")
    except OSError as error:
        raise TauwatchError(f"cannot write {out}: {error.strerror}") from None


def _describe(report: Report, out: Path, schema: Schema) -> str:
    costs, parameters = report.costs, report.parameters
    miss = "its amount" if costs.by_amount else f"{costs.fn:g}"
    lines = [
        f"Model {report.model} is in {out}.",
        f"Fitted {parameters.title} ({report.engine}) to {report.train.rows:,} rows with {report.train.frauds:,} "
        f"frauds; split: {report.split}.",
        f"Features: {', '.join(report.features)}.",
    ]
    if report.search:
        best = report.search[0].average_precision
        lines.append(f"Best of {len(report.search)} tried, with PR-AUC {best:.3f}: {parameters}.")
    lines += [
        f"Threshold {threshold_text(report.threshold)} ({report.rule}). "
        f"A missed fraud costs {miss}, a false alert {costs.fp:g}.",
    ]
    if report.threshold_since is not None:
        lines.append(
            f"The fraud rates by score changed at about {when(report.threshold_since, schema)}, so the threshold and "
            f"the figures below are for the {report.threshold_rows.rows:,} rows since then."
        )
    elif report.split == "out of fold":
        lines.append("The fraud rates by score show no change over time, so the threshold is for all the rows.")
    lines.append("")
    parts = {"validation": report.validation} | ({"test": report.test} if report.test.rows else {})
    return "\n".join(lines + figures_table(parts))
