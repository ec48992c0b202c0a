import hashlib
import subprocess
import sys
import zlib

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.training import NO_HISTORY, payments, quick, saved
from tauwatch.datasets import read_table, read_tables
from tauwatch.domain import Categories, TauwatchError, Transactions
from tauwatch.domain.categories import category_key
from tauwatch.models import Bundle
from tauwatch.models.bundle import format as bundle_file
from tauwatch.models.training.splits import split_rows
from tauwatch.models.training.trainer import train

HEADER = 44


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return read_table(saved(payments(), tmp_path_factory.mktemp("bundle") / "payments.csv"), None, NO_HISTORY)


@pytest.fixture(scope="module")
def bundle(table):
    return train(table, quick(split="random")).bundle


@pytest.fixture(scope="module")
def data(bundle):
    return bundle.to_bytes()


def of_kinds(*kinds, amount=300.0):
    count = len(kinds)
    numbers = np.tile(np.float32([amount, 1.5]), (count, 1))
    column = Categories(np.arange(count, dtype=np.int32), kinds)
    return Transactions(np.full(count, 1.74e9), numbers, (column,), numbers[:, 0])


def resealed(data, plain):
    body = zlib.compress(plain, 1)
    return data[:12] + hashlib.sha256(body).digest() + body


def test_a_saved_bundle_scores_as_before(bundle, table, tmp_path):
    bundle.save(tmp_path / "model.tauwatch")
    loaded = Bundle.load(str(tmp_path / "model.tauwatch"))
    assert loaded.metadata == bundle.metadata
    assert np.array_equal(loaded.score(table.transactions()), bundle.score(table.transactions()))


def test_loading_and_scoring_import_no_training_library(bundle, tmp_path):
    bundle.save(tmp_path / "model.tauwatch")
    code = "import sys, tauwatch.models as m; m.Bundle.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.tauwatch"], text=True).split()
    assert "tauwatch.models.bundle" in loaded
    assert not {"sklearn", "pandas", "pyarrow", "numba"} & set(loaded)


def test_a_bundle_holds_no_card_numbers_or_category_names(data):
    plain = zlib.decompress(data[HEADER:])
    assert b"card_id" in plain
    assert b"4929000" not in plain and b"cash" not in plain.lower()


@given(st.data())
def test_a_cut_or_altered_bundle_is_refused(data, draws):
    place = draws.draw(st.integers(0, HEADER) | st.integers(0, len(data) - 1))
    for damaged in (data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :], data + b"\0"):
        with pytest.raises(TauwatchError):
            Bundle.from_bytes(damaged)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.data())
def test_nonsense_under_a_valid_checksum_is_refused_or_still_scores(data, table, draws):
    contents = msgspec.msgpack.decode(zlib.decompress(data[HEADER:]))
    parent, key = contents, draws.draw(st.sampled_from(["card", "encoding", "forest", "seen"]))
    while isinstance(parent[key], dict | list) and parent[key] and draws.draw(st.integers(0, 4)):
        parent = parent[key]
        key = draws.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
    nonsense = st.none() | st.integers(-5, 2**40) | st.floats() | st.text(max_size=3) | st.binary(max_size=9)
    parent[key] = draws.draw(nonsense | st.lists(nonsense, max_size=2))
    try:
        loaded = Bundle.from_bytes(resealed(data, msgspec.msgpack.encode(contents)))
    except TauwatchError:
        return
    scores = loaded.score(table.transactions())
    assert ((scores >= 0) & (scores <= 1)).all()
    assert loaded.feature_bins(table.transactions()).max() <= 15
    assert loaded.seen_rows(table).shape == scores.shape


def test_refusals_name_their_cause(data, tmp_path, monkeypatch):
    with pytest.raises(TauwatchError, match=r"version 3.*upgrade"):
        Bundle.from_bytes(data[:8] + b"\3" + data[9:])
    (tmp_path / "model.pkl").write_bytes(b"\x80\x04K\x01.")
    with pytest.raises(TauwatchError, match=r"model\.pkl: this is not a tauwatch bundle"):
        Bundle.load(tmp_path / "model.pkl")
    monkeypatch.setattr(bundle_file, "MAX_BYTES", 1 << 20)
    with pytest.raises(TauwatchError, match="at most 1 MiB"):
        Bundle.from_bytes(resealed(data, bytes(8 << 20)))


def test_spellings_of_a_category_score_alike_and_unseen_ones_are_counted(bundle):
    transactions = of_kinds("CASH_OUT", "cash-out", " Cash Out ", "PAY", "GIFT", "<script>", None)
    scores = bundle.score(transactions)
    assert scores[0] == scores[1] == scores[2] != scores[3]
    assert scores[4] == scores[5] == scores[6]
    assert bundle.unseen_categories(transactions) == 2
    assert bundle.feature_bins(transactions)[:, 2].tolist()[4:] == [15, 15, 15]


def test_numbers_fall_evenly_into_fifteen_bins_and_missing_ones_into_the_last(bundle, table):
    shares = np.bincount(bundle.feature_bins(table.transactions())[:, 0]) / len(table)
    assert shares == pytest.approx([1 / 15] * 15, abs=0.012)
    assert bundle.feature_bins(of_kinds("PAY", amount=np.nan))[0, 0] == 15


def test_contributions_add_up_and_reasons_are_the_largest_with_the_rows_own_values(bundle, table):
    transactions = table.transactions()
    names, contributions, base_rate = bundle.explain(transactions)
    assert names == ("amount", "distance", "hour of day", "weekday", "kind")
    assert contributions.sum(axis=1) + base_rate == pytest.approx(bundle.score(transactions))
    frame = payments()
    when = pd.to_datetime(frame["event_time"], unit="s").dt
    frame = frame.assign(**{"hour of day": when.hour, "weekday": when.day_of_week})
    for row, reasons in enumerate(bundle.reasons(transactions.take(slice(200)), top=2)):
        assert [reason.contribution for reason in reasons] == [c for c in sorted(contributions[row])[:-3:-1] if c > 0]
        assert all(reason.value == frame[reason.feature][row] for reason in reasons)


def test_no_rows_give_no_results(bundle, table):
    nothing = table.transactions().take(slice(0))
    assert (len(bundle.score(nothing)), bundle.reasons(nothing), bundle.feature_bins(nothing).shape) == (0, [], (0, 3))


def test_seen_rows_are_found_in_the_file_and_in_copies_of_it(bundle, table, tmp_path):
    used = np.ones(len(table), bool)
    used[split_rows(table, table.frauds, "random", (70, 15, 15), 42).test] = False
    assert np.array_equal(bundle.seen_rows(table), used)
    frame = payments().assign(used=used)
    later = payments(500, seed=1).assign(used=False, event_time=lambda rows: rows["event_time"] + 10**8)
    for copy in (frame.sample(frac=1, random_state=0), frame[100:130], pd.concat([frame, later])):
        found = bundle.seen_rows(read_table(saved(copy.drop(columns="used"), tmp_path / "copy.csv"), bundle.schema))
        assert found.tolist() == copy["used"].tolist()


def test_unrelated_rows_from_the_same_days_are_not_seen(bundle, tmp_path):
    other = read_table(saved(payments(20_000, seed=2), tmp_path / "other.csv"), bundle.schema)
    assert not bundle.seen_rows(other).any()


def test_seen_rows_are_exact_for_one_of_several_files(tmp_path):
    paths = [
        saved(part, tmp_path / f"{name}.csv") for name, part in (("a", payments()[:1000]), ("b", payments()[1000:]))
    ]
    bundle = train(read_tables(paths), quick()).bundle
    assert bundle.seen_rows(read_table(paths[1], bundle.schema)).tolist() == [True] * 1550 + [False] * 450


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [("PAY", "ＰＡＹ", True), ("misc", "Misc.", True), ("caf\u00e9", "cafe\u0301", True), ("1.5", "15", False)],
)
def test_spellings_of_a_category(one, other, same):
    assert (category_key(one) == category_key(other)) == same
