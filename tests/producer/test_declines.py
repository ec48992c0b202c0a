"""A replay sends no chargeback for a payment that `decline-above` stopped."""

import itertools
from itertools import compress
from unittest import mock

import numpy as np
import pytest

from tauwatch.consumer.scoring.service import ScoringService
from tauwatch.domain import ServerUnavailable
from tauwatch.producer.replay import Replay
from tauwatch.producer.simulation.options import TrafficOptions
from tauwatch.producer.simulation.plan import make_plan
from tauwatch.stream.kafka.memory import MemoryBroker
from tauwatch.stream.label_topic import read_label_topic
from tauwatch.stream.redis.alerts.verdicts import latest_verdicts
from tauwatch.stream.redis.deployments import Deployments
from tauwatch.stream.serde.mapping import TopicMapping


@pytest.fixture
def declined(store, cards):
    """Which of the cards the pipeline will decline."""
    above, deployments = float(np.quantile(cards.scores[cards.alerts], 0.5)), Deployments(store)
    deployments.deploy_if_new(cards.bundle.metadata, cards.bundle.to_bytes())
    deployments.set_decline_above(above, "")
    return cards.scores >= above


def charged_back(kafka, store):
    return {label.transaction_id for label in read_label_topic(kafka, TopicMapping(f"{store.name}.labels")).labels}


@pytest.mark.parametrize("review", [False, True])
def test_only_frauds_that_were_paid_are_charged_back(store, cards, declined, review):
    kafka, plan = MemoryBroker(), make_plan(cards.table, cards.bundle, TrafficOptions(all_rows=True, review=review))
    with Replay(plan, kafka, store.name, store) as replay, ScoringService(kafka, store) as scorer:
        while not replay.done:
            for _ in range(3):  # it could run ahead
                replay.step()
            scorer.step()
    assert (cards.table.frauds & declined).any()
    assert charged_back(kafka, store) == set(compress(cards.ids, cards.table.frauds & ~declined))
    assert set(latest_verdicts(store, 10**5)) == set(compress(cards.ids, cards.alerts & ~declined & review))


@pytest.mark.parametrize("lacking", ["scorer", "redis"])
def test_a_replay_that_can_learn_of_no_decline_still_ends(store, cards, declined, lacking):
    kafka, plan = MemoryBroker(), make_plan(cards.table, cards.bundle, TrafficOptions(all_rows=True))
    clock = mock.Mock(time=itertools.count().__next__)
    if lacking == "redis":
        store = mock.Mock(wraps=store, call=mock.Mock(side_effect=ServerUnavailable("away")), keys=store.keys)
        store.name, store.impatient = "p", lambda: store
    with Replay(plan, kafka, store.name, store, clock=clock) as replay:
        for _ in range(100):
            replay.step()
    assert replay.done
    assert charged_back(kafka, store) == set(compress(cards.ids, cards.table.frauds))
