"""A Redis that loses replies, goes back in time, fills up, evicts, or is a cluster."""

import itertools
import signal
import subprocess

import pytest

from support.pipeline import both_clients, drain, step_until, wait_for
from support.private_redis import ReplyLoser, free_port, pipeline_on
from tauwatch.domain import TauwatchError
from tauwatch.stream import AlertQueue


@both_clients
def test_replies_lost_after_their_scripts_ran(pipeline, cards, private_redis):
    redis, signs = private_redis(), {"scorer": b"scored:", "monitor": b"checkpoint\r\n$"}
    turns = {name: itertools.cycle([True, False]) for name in signs}
    direct = pipeline_on(redis.url, pipeline)
    direct.deploy()
    direct.send_chargebacks()

    def loses(request):
        """The write's name, for every other one of its kind."""
        name = next((name for name, sign in signs.items() if b"EVALSHA" in request and sign in request), None)
        return name if name and next(turns[name]) else None

    with ReplyLoser(redis.port, loses) as proxy:
        lossy = pipeline_on(proxy.url, pipeline)
        with lossy.scorer() as scorer, lossy.monitor() as monitor:
            for sent in range(10_000, len(cards.ids) + 1, 10_000):
                direct.send(cards.records[sent - 10_000 : sent])
                step_until(lambda sent=sent: direct.status().monitor.overall.transactions >= sent, scorer, monitor)
            drain(scorer)
            drain(monitor)
        proxy.shutdown()
    assert set(proxy.lost) == {"scorer", "monitor"}
    direct.assert_undisturbed()


@both_clients
def test_an_older_snapshot_restored_under_running_services(pipeline, cards, private_redis):
    redis = private_redis()
    pipeline = pipeline_on(redis.url, pipeline)

    def monitored(rows):
        return lambda: pipeline.status().monitor.overall.transactions == rows

    pipeline.send_chargebacks()
    pipeline.send(cards.records[:12_000])
    with pipeline.scorer() as scorer, pipeline.monitor() as monitor:
        step_until(monitored(12_000), scorer, monitor)
        pipeline.store.call("script_flush")
        pipeline.store.call("save")
        pipeline.send(cards.records[12_000:])
        step_until(monitored(len(cards.ids)), scorer, monitor)
        redis.kill()
        redis.start()
        wait_for(
            lambda: (
                subprocess.run(["redis-cli", "-e", "-p", str(redis.port), "ping"], capture_output=True).returncode == 0
            )
        )
        step_until(lambda: True, scorer)  # finds its connection gone
        assert pipeline.scored() < len(cards.ids)
        step_until(monitored(len(cards.ids)), scorer, monitor)
    pipeline.assert_undisturbed()


def test_a_frozen_monitor_is_replaced_and_its_late_save_refused(pipeline, cards):
    pipeline.send_chargebacks()
    pipeline.send(cards.records[:20_000])
    pipeline.score_all()
    frozen = pipeline.start("monitor")
    wait_for(lambda: pipeline.status().monitor.overall.transactions)
    frozen.send_signal(signal.SIGSTOP)
    pipeline.send(cards.records[20_000:])
    pipeline.score_all()
    with pipeline.monitor() as heir:
        drain(heir)
        saves = pipeline.store.call("hget", pipeline.store.keys.monitor, "saves")
        frozen.send_signal(signal.SIGCONT)
        step_until(lambda: "standing by" in frozen.output, heir)
        assert pipeline.store.call("hget", pipeline.store.keys.monitor, "saves") == saves
    frozen.stop()
    pipeline.assert_undisturbed()
    raised = [flag["id"] for flag in pipeline.stream("flags") if flag["state"] == "raised"]
    assert len(raised) == len(set(raised))


@both_clients
def test_a_full_redis_pauses_scorers_while_the_monitor_trims(pipeline, cards, private_redis):
    pipeline = pipeline_on(private_redis().url, pipeline)
    store = pipeline.store
    # In two parts, so that the ledger begins with matured blocks in whatever order the partitions are read.
    for part in (cards.records[:18_000], cards.records[18_000:30_000]):
        pipeline.send(part)
        pipeline.score_all()
    pipeline.send(cards.records[30_000:])
    pipeline.send_chargebacks()
    blocks = store.call("xlen", store.keys.ledger)
    with pipeline.scorer() as scorer, pipeline.monitor() as monitor:
        store.call("config_set", "maxmemory", 100_000)
        step_until(
            lambda: len(pipeline.status().workers) == 2 and store.call("xlen", store.keys.ledger) < blocks,
            scorer,
            monitor,
        )
        assert pipeline.scored() == 30_000
        assert "horizon cannot fit" in pipeline.run("status").stdout
        store.call("config_set", "maxmemory", "100mb")
        drain(scorer)
    pipeline.assert_undisturbed()


def test_a_commit_is_whole_or_absent_when_redis_fills_between_checks(pipeline, cards, private_redis):
    pipeline = pipeline_on(private_redis("--rename-command", "INFO", "").url, pipeline)
    pipeline.send(cards.records[:4])
    with pipeline.scorer() as scorer:
        step_until(lambda: pipeline.scored() == 4, scorer)
        pipeline.store.call("config_set", "maxmemory", 100_000)
        pipeline.send(cards.records[4:])
        pipeline.send_chargebacks()
        with pytest.raises(TauwatchError, match="is full"):
            wait_for(lambda: scorer.step() and False)
        assert (pipeline.scored(), pipeline.alerted()) == (4, cards.alerted(4))
        pipeline.store.call("config_set", "maxmemory", 0)
        drain(scorer)
    pipeline.assert_undisturbed()


def test_a_key_of_the_wrong_type_stops_the_scorer_with_nothing_written(pipeline, cards):
    pipeline.store.call("set", pipeline.store.keys.waiting, "someone else's")
    pipeline.send([cards.first(alert=True, fraud=True)])
    with pytest.raises(TauwatchError, match="waiting is a string"):
        pipeline.score_all()
    assert (pipeline.scored(), pipeline.stream("alerts"), pipeline.store.call("xlen", pipeline.store.keys.ledger)) == (
        0,
        [],
        0,
    )


def test_eviction_is_refused_even_where_config_is_forbidden(pipeline, cards, private_redis):
    no_config = ("--rename-command", "CONFIG", "")
    evicting = private_redis("--maxmemory-policy", "allkeys-lru", *no_config)
    for command in (["consume", "--model", cards.model], ["monitor"]):
        assert "allkeys-lru" in pipeline.run(*command, "--redis", evicting.url, status=2).stderr
    managed = pipeline_on(private_redis(*no_config).url, pipeline)
    managed.send(cards.records[:500])
    managed.run("consume", "--model", cards.model, "--until-drained")
    assert managed.alerted() == cards.alerted(500)


def test_a_redis_cluster(pipeline, cards, private_redis):
    nodes = [private_redis("--cluster-enabled", "yes", "--cluster-port", free_port()) for _ in range(3)]
    addresses = [f"127.0.0.1:{node.port}" for node in nodes]
    subprocess.run(["redis-cli", "--cluster", "create", *addresses, "--cluster-yes"], check=True, capture_output=True)
    for node in nodes:
        ask = ["redis-cli", "-p", str(node.port), "cluster", "info"]
        wait_for(lambda ask=ask: b"cluster_state:ok" in subprocess.check_output(ask))
    pipeline = pipeline_on(nodes[0].url, pipeline)
    pipeline.send(cards.records)
    pipeline.send_chargebacks()
    pipeline.score_all()
    pipeline.assert_undisturbed()
    assert pipeline.store.memory().used > 0
    for node in nodes:
        queue = AlertQueue(node.url, pipeline.name)
        for taken in queue.take(largest_first=True) + queue.take():
            queue.resolve(taken, "fraud")
    queue.trim(0)
    assert len(pipeline.stream("verdicts")) == 6
    pipeline.run("reset", "--yes")
    assert pipeline.stream("alerts") == []


def test_state_of_a_newer_format_is_refused_but_can_be_reset(pipeline):
    pipeline.store.call("set", pipeline.store.keys.format, 99)
    assert "format 99" in pipeline.run("status", status=2).stderr
    pipeline.run("reset", "--yes")
    pipeline.run("status")
