"""`tauwatch evaluate`"""

import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec
from msgspec.structs import replace

from ...datasets.options import ColumnChoices
from ...util.files import replacing
from ..options.columns import training_column_options
from ..options.common import INPUT_FILE, NAMES, json_option, print_json
from ..options.training import read_options, training_options

if TYPE_CHECKING:
    from ...workflows.evaluate import Evaluation


_NOT_FOR_TRAIN = {"out", "models", "full", "as_json", "learner", "engine"}


class _RemembersOptions(click.Command):
    """Keeps the options that `train` shares as they were typed, since a parsed value cannot always be spelt again."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        values, _, order = self.make_parser(ctx).parse_args(list(args))
        words = ctx.meta["typed"] = []
        for option in dict.fromkeys(order):
            if isinstance(option, click.Option) and option.name and option.name not in _NOT_FOR_TRAIN:
                value = values[option.name]
                names = option.secondary_opts if value is False else option.opts
                words += names[:1] if option.is_flag else [names[0], value]
        return super().parse_args(ctx, args)


@click.command(cls=_RemembersOptions)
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
@training_options(None, "What fits the trees.  [default: xgboost where it is installed, else sklearn]")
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
    """Compare the forest with boosting and other models, costs and splits on a labelled FILE, and write a report."""
    from ...dashboard.reports.evaluation import write_evaluation
    from ...datasets import read_table
    from ...workflows import evaluate as workflow

    options = read_options(given | {"engine": given["engine"] or ("xgboost" if find_spec("xgboost") else "sklearn")})
    # Opened first, so that a folder that cannot be written fails before the long work.
    with replacing(out / "report.json") as partial, partial.open("wb") as stream:
        result = workflow.evaluate(read_table(file, None, columns, need_labels=True), options, models or (), full)
        words = ["tauwatch", "train", str(file), "--learner", result.learners.cheaper, "--engine", options.engine]
        command = shlex.join([*words, *click.get_current_context().meta["typed"], "--out", "model.tauwatch"])
        result = replace(result, learners=replace(result.learners, command=command))
        stream.write(msgspec.json.encode(result))
    write_evaluation(out / "report.html", msgspec.to_builtins(result), file.name)
    if as_json:
        print_json(result)
    else:
        click.echo(_describe(result, out))


def _describe(result: Evaluation, out: Path) -> str:
    from ...models.evaluation.learners import TITLES

    test = result.training.test
    lines = [
        f"Test rows of the {result.training.split} split: {test.rows:,}, with {test.frauds:,} frauds.",
        "",
        f"{'':<34}{'PR-AUC':>8}{'cost at 0.5':>16}{'own threshold':>15}{'cost there':>16}",
    ]
    for model in sorted(result.splits[0].models, key=lambda model: model.at_threshold.cost):
        half, own = model.at_half, model.at_threshold
        lines.append(f"{model.title:<34}{own.pr_auc:8.3f}{half.cost:16,.0f}{model.threshold:15.4g}{own.cost:16,.0f}")
    for learner, report in result.learners.reports.items():
        title = f"As `train` ships it: {learner}"
        lines.append(f"{title:<34}{report.test.pr_auc:8.3f}{report.threshold:31.4g}{report.test.cost:16,.0f}")
    lines += [
        f"{'No model':<34}{test.cost_without_model:55,.0f}",
        "",
        result.learners.verdict,
        f"To train {TITLES[result.learners.cheaper]}: {result.learners.command}",
        "",
        *(f"Left out: {title}: {why}" for title, why in result.left_out.items()),
        *(f"Left out: {split.unavailable}" for split in result.splits if split.unavailable),
        f"The report is {out / 'report.html'}, and its figures are in {out / 'report.json'}.",
    ]
    return "\n".join(lines)
