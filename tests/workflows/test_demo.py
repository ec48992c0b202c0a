from support.command import tauwatch_json
from support.training import START, payments, saved
from tauwatch.domain.times import DAY


def test_a_file_with_one_held_out_fraud_is_not_looped_for_decades(tmp_path):
    frame = payments(rows=1000, days=365, fraud_rate=0.1)
    frame["is_fraud"] = frame.is_fraud.where(frame.index < 850, (frame.index == 999).astype(int))
    result = tauwatch_json("demo", saved(frame, tmp_path / "payments.csv"))
    assert result["repeats"] > 0
    assert result["monitor"]["clock"] < START + 4 * 365 * DAY
