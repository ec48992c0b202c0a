import csv
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score

from support.command import tauwatch
from tauwatch.datasets import read_table, synthetic_table, write_table
from tauwatch.domain import TauwatchError

IDS = st.text("=+-@'\",;\n a0é", min_size=1, max_size=5).filter(lambda text: text == text.strip())


@given(st.lists(IDS, min_size=1, max_size=8, unique=True), st.sampled_from([".csv", ".csv.gz", ".parquet"]), st.data())
def test_what_is_written_reads_back_the_same(ids, ending, data):
    amounts = [data.draw(st.none() | st.floats(-1e30, 1e30)) for _ in ids]
    times = [data.draw(st.floats(1e9, 4e9)) for _ in ids]
    written = pa.table({"transaction_id": ids, "event_time": times, "amount": pa.array(amounts, pa.float64())})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table{ending}")
        write_table([written[:1], written[1:]], path)
        table = read_table(path)
    assert (table.ids(), table.times.tolist(), table.columns["amount"].to_pylist()) == (ids, times, amounts)


def test_no_cell_of_text_starts_a_formula(tmp_path):
    written = pa.table({"time": [1], "=sum": [-2.5], "kind": pa.array(["=cmd()"]).dictionary_encode()})
    write_table([written], tmp_path / "table.csv")
    with open(tmp_path / "table.csv") as file:
        assert list(csv.reader(file)) == [["time", "'=sum", "kind"], ["1", "-2.5", "'=cmd()"]]
    assert read_table(tmp_path / "table.csv").columns.to_pydict() == {"=sum": [-2.5], "kind": ["=cmd()"]}


def test_a_stream_gets_csv_with_quotes_only_in_the_chunks_that_need_them():
    stream = io.BytesIO()
    write_table([pa.table({"id": ids, "score": [0.5, 1]}) for ids in (["a-1", None], ["b,2", "=c"])], stream)
    assert stream.getvalue() == b"""id,score\na-1,0.5\n,1\n"b,2",0.5\n"'=c",1\n"""


def test_a_failed_write_leaves_the_old_file(saved):
    def chunks():
        yield pa.table({"amount": [1]})
        raise TauwatchError("the source broke")

    path = saved("old")
    with pytest.raises(TauwatchError):
        write_table(chunks(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(("shape", "ending"), [("cards", ".csv"), ("paysim", ".csv.gz"), ("ulb", ".parquet")])
def test_synth_writes_the_table_that_python_gets(tmp_path, shape, ending):
    path = tmp_path / f"table{ending}"
    tauwatch("synth", "--rows", 70_000, "--out", path, "--shape", shape, "--seed", 3, "--days", 9, "--fraud-rate", 0.02)
    table = read_table(path)
    assert (table.schema.name, len(table)) == (shape, 70_000)
    assert table.digest == synthetic_table(70_000, 3, shape, days=9, fraud_rate=0.02).digest
    assert table.digest != synthetic_table(70_000, 4, shape, days=9, fraud_rate=0.02).digest
    assert table.frauds.mean() == pytest.approx(0.02, rel=0.1)
    assert (np.diff(table.times) >= 0).all()
    assert np.ptp(table.times) == pytest.approx(9 * 86400, rel=0.01)


@pytest.mark.parametrize(("shape", "real"), [("paysim", "paysim_head.csv.gz"), ("ulb", "creditcard.csv.gz")])
def test_shapes_have_the_real_columns(tmp_path, real_data, shape, real):
    tauwatch("synth", "--rows", 5, "--out", tmp_path / "table.csv", "--shape", shape)
    assert list(pd.read_csv(tmp_path / "table.csv")) == list(pd.read_csv(real_data / real, nrows=1))


def test_the_cards_have_seasons_and_frauds_that_mostly_need_history():
    table = synthetic_table(80_000, seed=11)
    moments = pd.to_datetime(table.times, unit="s")
    assert (moments.hour == 15).sum() > 4 * (moments.hour == 3).sum()
    assert (moments.day_of_week == 5).sum() > 1.2 * (moments.day_of_week == 6).sum()
    numbers, frauds = table.transactions().numbers, table.frauds
    forest = RandomForestClassifier(20, random_state=0).fit(numbers[:40_000], frauds[:40_000])
    assert 0.15 < average_precision_score(frauds[40_000:], forest.predict_proba(numbers[40_000:])[:, 1]) < 0.45
