"""History through real Kafka and Redis: whatever happens, the scores are those of `score`."""

import random
import zlib
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from support.cards import encoded, quick_bundle
from support.pipeline import both_clients, drain, step_until, wait_for
from tauwatch.consumer.scoring.history import day_gate, replica, time_order
from tauwatch.consumer.scoring.history.chargebacks import ChargebackReader
from tauwatch.datasets import ColumnChoices, read_table
from tauwatch.domain import ServerUnavailable, TauwatchError
from tauwatch.domain.transactions import hash_ids
from tauwatch.stream.kafka.base import Consumer
from tauwatch.stream.redis import history as stored
from tauwatch.stream.redis.ledger import read_ledger
from tauwatch.workflows.export import export
from tauwatch.workflows.services import Pipeline as Services


@pytest.fixture
def cards(shop):
    return shop


def send_by_card(pipeline, records, shares=(0, 1, 2, 3)):
    """``shares`` gives some partitions more cards than others."""
    pipeline.kafka.create(topic := pipeline.topics.transactions, 4, 3600)
    places = (shares[zlib.crc32(record["card_id"].encode()) % len(shares)] for record in records)
    with pipeline.kafka.producer() as writer:
        writer.send(topic, ((place, None, encoded(record)) for place, record in zip(places, records, strict=True)))
        writer.flush()


def scores(pipeline, rows=slice(None), column="scores"):
    """Every score that the ledger has of some rows. Each must have been scored, and always alike."""
    found = {}
    for block in read_ledger(pipeline.store):
        if (values := getattr(block, column)) is not None:
            for id, score in zip(block.ids.tolist(), values.tolist(), strict=True):
                assert found.setdefault(id, score) == score
    return np.array([found[id] for id in hash_ids(pipeline.cards.ids[rows]).tolist()], np.float32)


def assert_as_in_the_file(pipeline, rows=slice(None)):
    np.testing.assert_array_equal(scores(pipeline, rows), pipeline.cards.scores[rows].astype(np.float32))


@both_clients
def test_a_lopsided_backlog_is_scored_in_order_and_in_bounded_memory(pipeline, shop, monkeypatch):
    monkeypatch.setattr(time_order, "_MOST_HELD", 0)
    monkeypatch.setattr(time_order, "BATCH_RECORDS", 500)
    pipeline.label(*shop.chargebacks)
    send_by_card(pipeline, shop.records, shares=(0, 0, 0, 0, 0, 0, 1, 1, 1, 2))
    with mock.patch.object(Consumer, "pause", autospec=True, side_effect=Consumer.pause) as pause:
        pipeline.score_all()
    assert pause.called
    assert_as_in_the_file(pipeline)
    assert pipeline.alerted() == shop.alerted()


def test_scorers_that_come_and_die_share_one_history(pipeline, shop):
    pipeline.label(*shop.chargebacks)
    running, chance = [pipeline.start("consume", "--model", shop.model) for _ in range(3)], random.Random(0)
    for number, part in enumerate(np.array_split(np.arange(len(shop.ids)), 4)):
        send_by_card(pipeline, [shop.records[row] for row in part])
        wait_for(lambda part=part: pipeline.scored() > part[0] + 500)
        if number in (1, 2):
            leaving = running.pop(chance.randrange(len(running)))
            leaving.crash() if number == 1 else leaving.terminate()
            running.append(pipeline.start("consume"))
    wait_for(lambda: pipeline.scored() == len(shop.ids))
    assert_as_in_the_file(pipeline)
    assert not stored.read_head(pipeline.store).unkeyed


def test_failed_commits_resends_and_snapshots_change_no_score(pipeline, shop, monkeypatch):
    monkeypatch.setattr(replica, "_SHORTEST_LOG_BYTES", 10_000)
    monkeypatch.setattr(stored, "_LOG_KEPT_SECONDS", 0)
    pipeline.label(*shop.chargebacks)
    run, chance, half = pipeline.store.run, random.Random(0), len(shop.ids) // 2

    def unreliable(script, *arguments):
        fate = chance.random() if script == "commit" else 1
        reply = run(script, *arguments) if fate > 0.03 else None
        if fate < 0.06:  # for half of these only the reply is lost
            raise ServerUnavailable("Redis does not answer")
        return reply

    send_by_card(pipeline, shop.records[:half] + shop.records[half - 300 : half])
    with mock.patch.object(pipeline.store, "run", unreliable), mock.patch("time.sleep"), pipeline.scorer() as scorer:
        step_until(lambda: pipeline.scored() == half + 300 and stored.read_head(pipeline.store).snapshot.name, scorer)
    send_by_card(pipeline, shop.records[half:])
    pipeline.score_all()
    assert_as_in_the_file(pipeline)
    logged = sum(len(events) for page in stored.read_log(pipeline.store, stored.START) for _, events in page)
    assert logged < 0.9 * len(shop.ids) * replica.EVENT.itemsize
    everything = b"".join(pipeline.store.call("dump", key) or b"" for key in pipeline.store.keys.all())
    assert b"card-" not in everything and b"shop-" not in everything


def test_long_resends_and_a_redis_that_goes_back_in_time_change_no_score(pipeline, shop, monkeypatch):
    monkeypatch.setattr(replica, "_SHORTEST_LOG_BYTES", 10_000)
    store, records = pipeline.store, shop.records
    pipeline.label(*shop.chargebacks)
    with pipeline.scorer() as scorer:
        send_by_card(pipeline, records[:15_000] + records[12_000:20_000] + records[16_000:20_000])
        drain(scorer)
        saved = {key: store.call("dump", key) for key in store.keys.all()}
        send_by_card(pipeline, records[20_000:])
        drain(scorer)
        store.clear()
        for key, value in saved.items():
            if value:
                store.call("restore", key, 0, value, replace=True)
        step_until(lambda: pipeline.scored() == len(records) + 7000, scorer)
    assert_as_in_the_file(pipeline)


def test_a_client_that_falls_back_to_a_partitions_start_repeats_nothing(pipeline, shop):
    send_by_card(pipeline, shop.records[:2000])
    with pipeline.scorer() as scorer:
        drain(scorer)
        scorer._consumer.seek({1: 0})
        send_by_card(pipeline, shop.records[2000:3000])
        drain(scorer)
    assert pipeline.scored() == 3000


def test_nothing_is_scored_until_the_labels_could_be_read(pipeline, shop):
    pipeline.label(*shop.chargebacks)
    send_by_card(pipeline, shop.records[:10_000])
    read_into, outages = ChargebackReader.read_into, [ServerUnavailable("Kafka does not answer")]

    def unreliable(*arguments):
        if outages:
            raise outages.pop()
        read_into(*arguments)

    with mock.patch.object(ChargebackReader, "read_into", unreliable), pipeline.scorer() as scorer:
        step_until(lambda: pipeline.scored() == 10_000, scorer)
    assert_as_in_the_file(pipeline, slice(10_000))


def test_a_topic_that_is_not_keyed_by_card_is_read_by_one_scorer(pipeline, shop):
    pipeline.label(*shop.chargebacks)
    pipeline.kafka.create(pipeline.topics.transactions, 4, 3600)
    for _ in range(3):
        pipeline.start("consume", "--model", shop.model)
    wait_for(lambda: sum(worker.state == "scoring" for worker in pipeline.status().workers) == 3)
    pipeline.send(shop.records)
    wait_for(lambda: pipeline.scored() == len(shop.ids))
    assert stored.read_head(pipeline.store).unkeyed
    noticed = slice(3000, None)
    assert (np.isin(shop.ids, pipeline.alerted()) != shop.alerts)[noticed].mean() < 0.001


def test_a_partition_that_nobody_scores_holds_the_others_up_only_so_long(pipeline, shop, monkeypatch, caplog):
    monkeypatch.setattr(day_gate, "PATIENCE_SECONDS", 0.5)
    send_by_card(pipeline, records := shop.records[:3000])
    consumer = pipeline.kafka.consumer(pipeline.topics.transactions)
    consumer._client._reassign([0, 1, 2])
    ours = sum(zlib.crc32(record["card_id"].encode()) % 4 < 3 for record in records)
    with mock.patch.object(pipeline.kafka, "consumer", lambda *_, **__: consumer), pipeline.scorer() as scorer:
        step_until(lambda: pipeline.scored() == ours, scorer)
    assert caplog.text.count("partition 3 has yet to finish") == 1


def test_the_history_outlives_a_change_of_model_and_serves_a_shadow(pipeline, shop):
    third, plain = len(shop.ids) // 3, quick_bundle(read_table(shop.file, None, ColumnChoices(history=False)))
    pipeline.label(*shop.chargebacks)
    pipeline.deploy(plain)
    pipeline.deployments.shadow(shop.bundle.metadata, shop.bundle.to_bytes(), "")
    send_by_card(pipeline, shop.records[:third])
    with pipeline.scorer() as scorer:
        drain(scorer)
        pipeline.deployments.stop_shadow("")
        send_by_card(pipeline, shop.records[third : 2 * third])
        drain(scorer)
        pipeline.deployments.deploy(shop.bundle.metadata, shop.bundle.to_bytes(), "")
        send_by_card(pipeline, shop.records[2 * third :])
        drain(scorer)
    np.testing.assert_allclose(scores(pipeline, slice(third), "shadow_scores"), shop.scores[:third], atol=1e-4)
    assert_as_in_the_file(pipeline, slice(2 * third, None))


@pytest.mark.parametrize("source", ["topic", "file"])
def test_a_warm_start(pipeline, shop, tmp_path, source):
    first, start, end = (0 if source == "topic" else 4000), 8000, 12_000
    pipeline.label(*shop.chargebacks)
    send_by_card(pipeline, shop.records[first:start])
    pd.read_parquet(shop.file)[: first + 100].drop(columns="is_fraud").to_csv(file := tmp_path / "past.csv")
    services, warm = Services(pipeline.kafka, pipeline.store), "topic" if source == "topic" else file
    services.consume(shop.bundle, start="latest", warm=warm, until_drained=True)
    send_by_card(pipeline, shop.records[start:end])
    preview = services.dry_run()[0]
    assert preview.score == shop.scores[shop.ids.index(preview.transaction_id)]
    services.consume(warm=warm, until_drained=True)
    assert pipeline.scored() == end - start
    assert_as_in_the_file(pipeline, slice(start, end))


def test_a_warm_file_counts_only_up_to_the_start_and_must_have_the_topics_cards(pipeline, shop, tmp_path):
    pipeline.label(*shop.chargebacks)
    send_by_card(pipeline, shop.records[21_000:])
    frame, services = pd.read_parquet(shop.file).drop(columns="is_fraud"), Services(pipeline.kafka, pipeline.store)
    frame.assign(card_id=frame.card_id + "x").to_parquet(file := tmp_path / "all.parquet")
    with pytest.raises(TauwatchError, match="none of the topic's"):
        services.consume(shop.bundle, warm=file, until_drained=True)
    frame.to_parquet(file)
    services.consume(shop.bundle, warm=file, until_drained=True)
    assert_as_in_the_file(pipeline, slice(21_000, None))


def test_a_pipeline_without_history_is_upgraded_from_a_nested_merchant(pipeline, shop, tmp_path):
    pipeline.deploy(quick_bundle(read_table(shop.file, None, ColumnChoices(history=False))))
    pipeline.send([one | {"merchant_id": None, "at": {"till": one["merchant_id"]}} for one in shop.records[:500]])
    pipeline.score_all()
    pipeline.monitor_all()
    export(pipeline.kafka, pipeline.store, file := tmp_path / "recent.parquet", 0, np.inf, ["merchant_id=at.till"])
    assert sorted(pd.read_parquet(file).merchant_id) == sorted(one["merchant_id"] for one in shop.records[:500])
    with pytest.raises(TauwatchError, match="none has the `merchant_id` that its history needs"):
        Services(pipeline.kafka, pipeline.store).consume(shop.bundle, until_drained=True)


def test_a_stream_with_no_cards_is_a_problem_that_names_the_mapping(pipeline, shop):
    def problems():
        return [problem for problem in pipeline.status().problems if "has a card" in problem]

    nameless = [
        {"pan" if name == "card_id" else name: value for name, value in one.items()} for one in shop.records[:900]
    ]
    pipeline.send(nameless[:600])
    pipeline.score_all()
    assert "`tauwatch consume --field card_id=PATH`" in problems()[0]
    as_new = shop.bundle.score(replace(shop.table, history=None).transactions())[:600]
    np.testing.assert_array_equal(scores(pipeline, slice(600)), as_new.astype(np.float32))
    pipeline.send(nameless[600:])
    pipeline.run("consume", "--field", "card_id=pan", "--until-drained")
    assert problems() == []


@pytest.mark.parametrize("options", [(), ("--alert-action", "decline", "--review")])
def test_a_replay_starts_warm_and_agrees_with_a_backtest(pipeline, shop, options):
    traffic = [shop.file, "--model", shop.model, *options]
    scorers = [pipeline.start("consume", "--model", shop.model, "--until-drained") for _ in range(2)]
    pipeline.run("replay", *traffic, "--speed", "max")
    for scorer in scorers:
        scorer.finish()
    assert len(pipeline.alerted()) == pipeline.json("backtest", *traffic, "--no-compare")["alerts"]
    if not options:
        assert_as_in_the_file(pipeline, slice(int(shop.bundle.seen_rows(shop.table).sum()), None))


def test_an_export_has_the_history_that_the_stream_had(pipeline, shop, tmp_path):
    verdicts = [label | {"source": "review", "event_time": label["event_time"] - 86_400} for label in shop.chargebacks]
    pipeline.label(*shop.chargebacks[::2], *verdicts)
    send_by_card(pipeline, shop.records)
    pipeline.score_all()
    streamed = scores(pipeline)
    pipeline.monitor_all()
    pipeline.run("export", "--out", file := tmp_path / "recent.csv")
    table = read_table(file, shop.bundle.schema)
    exported = dict(zip(table.ids(), shop.bundle.score(table.transactions()).astype(np.float32), strict=True))
    np.testing.assert_array_equal([exported[id] for id in shop.ids], streamed)
