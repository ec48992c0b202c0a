"""A declined alert is on record like any other, and waits for nobody."""

import pytest
from msgspec.structs import replace

from support.alerts import alert, raise_alerts
from tauwatch.stream import AlertQueue
from tauwatch.stream.redis.alerts.backlog import read_backlog
from tauwatch.stream.redis.alerts.queue import earlier_alerts, were_declined
from tauwatch.stream.redis.alerts.upkeep import close_alerts
from tauwatch.stream.redis.offsets import read_counts


def declined(id, **values):
    return replace(alert(id, **values), action="decline")


def mixed(store, ids):
    """Capitals are declined."""
    raise_alerts(store, [(declined if id.isupper() else alert)(id, loss=rank) for rank, id in enumerate(ids)])


def names(alerts):
    return "".join(alert.transaction_id for alert in alerts)


@pytest.mark.parametrize(
    ("group", "largest_first", "dealt"), [("reviewers", False, "ce"), ("reviewers", True, "ge"), ("audit", False, "ce")]
)
def test_only_alerts_for_review_are_dealt(either_store, group, largest_first, dealt):
    mixed(either_store, "ABcDeFgH")
    queue = AlertQueue(either_store, group=group)
    assert (queue.waiting(), names(queue.largest(9)), names(queue.read())) == (3, "gec", "ABcDeFgH")
    assert names(queue.take(2, largest_first=largest_first)) == dealt
    assert len(queue.take(9, largest_first=largest_first)) == 1
    assert (queue.take(), names(queue.held())) == ([], "ceg")


def test_it_is_counted_once_and_can_get_a_verdict(either_store):
    mixed(either_store, "AbA")
    raise_alerts(either_store, [alert("A"), declined("b")])
    counts, queue = read_counts(either_store), AlertQueue(either_store)
    assert (counts["alerts"], counts["declined"], queue.waiting()) == (2, 1, 1)
    assert were_declined(either_store, ["A", "b", "c"]) == [True, False, False]
    assert queue.resolve("A", "legitimate")
    assert queue.verdicts(["A", "b"]) == ["legitimate", ""]


@pytest.mark.parametrize("groups", [(), ("reviewers",), ("reviewers", "audit")])
def test_it_holds_up_no_trimming(either_store, groups):
    for group in groups:
        AlertQueue(either_store, group=group).take()
    mixed(either_store, "AB")
    assert read_backlog(either_store).unfinished == 0
    mixed(either_store, "cD")
    queue = AlertQueue(either_store)
    queue.trim(0)
    assert names(queue.read()) == "cD"
    assert close_alerts(either_store, 0).groups == dict.fromkeys({"reviewers", *groups}, 1)
    queue.trim(0)
    assert names(queue.read()) == ""
    assert were_declined(either_store, ["A"]) == [True]


def test_an_id_that_is_declined_beyond_the_horizon_leaves_its_earlier_alert_waiting(either_store):
    raise_alerts(either_store, [alert("a", time=1.0)])
    either_store.call("delete", either_store.keys.alerted)
    assert earlier_alerts(either_store, ["a", "a"], [2.0, 1.0]) == {1: alert("a", time=1.0)}
    raise_alerts(either_store, [declined("a", time=2.0)])
    queue = AlertQueue(either_store)
    assert (queue.waiting(), queue.take(9)) == (1, [alert("a", time=1.0)])


def test_an_entry_of_an_earlier_release_is_for_review(either_store):
    raise_alerts(either_store, [alert("a")])
    ((_, fields),) = either_store.call("xrange", either_store.keys.alerts)
    del fields[b"action"]
    either_store.call("xadd", either_store.keys.alerts, fields | {b"transaction_id": b"b"})
    assert AlertQueue(either_store).take(9) == [alert("a"), alert("b")]
