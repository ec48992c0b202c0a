from tauwatch.domain.times import DAY


def test_daily_files_can_be_imported_again_and_reversed(pipeline, cards, tmp_path):
    passed = cards.first(alert=False, fraud=False)
    time = int(passed["event_time"])
    pipeline.send([passed | {"transaction_id": id} for id in ("0017", "b", "c")])
    pipeline.score_all()
    first, second = tmp_path / "monday.csv", tmp_path / "tuesday.csv"
    first.write_text("Transaction ID;Reason\n0017;stolen\nb;stolen\nc;lost\nunknown;lost\n", "utf-8-sig")
    second.write_text(f"ref,known,upheld\nb,{time + 2 * DAY:.0f},no\n")
    import_first = ["labels", "import", first, "--source", "chargeback", "--complete-through", time + DAY]
    import_second = [
        "labels",
        "import",
        second,
        "--id-column",
        "ref",
        "--time-column",
        "known",
        "--label-column",
        "upheld",
    ]

    assert pipeline.json(*import_first) == {
        "rows": 4,
        "sent": 4,
        "repeated": 0,
        "reversals": 0,
        "matched": 3,
        "match_rate": 0.75,
    }
    assert pipeline.monitor_all().cost.booked == 60
    assert "1 of them reversals" in pipeline.run(*import_second).stdout
    assert pipeline.monitor_all().cost.booked == 40
    assert pipeline.json(*import_second)["sent"] == 0
    assert pipeline.json(*import_first[:-1], time + 3 * DAY)["sent"] == 0
    assert pipeline.monitor_all().cost.booked == 40
    assert "in the future" in pipeline.run(*import_first[:-1], "2099-01-01", status=2).stderr
