"""The report of `tauwatch backtest`."""

from pathlib import Path

from ..domain.backtest import STRATEGIES, Backtest
from .charts import Charts
from .report import write_report
from .wording import Wording


def write_backtest(path: Path, result: Backtest, file_name: str) -> None:
    say = Wording(result.schema)
    write_report(
        path,
        "backtest.html",
        result=result,
        file=file_name,
        strategy_names=STRATEGIES,
        say=say,
        charts=Charts(result.monitor, say, result.flags, result.history, result.scenarios),
    )
