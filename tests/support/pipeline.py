"""Drives a pipeline on real servers: through the command line, or by stepping its services in this process."""

import json
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from itertools import compress

import pytest

from tauwatch.consumer.monitoring.service import MonitorService
from tauwatch.consumer.runner import run
from tauwatch.consumer.scoring.service import ScoringService
from tauwatch.domain import ServerUnavailable, TauwatchError
from tauwatch.domain.times import DAY
from tauwatch.stream.health.status import read_status
from tauwatch.stream.kafka import KafkaSettings, connect
from tauwatch.stream.names import Topics
from tauwatch.stream.redis.deployments import Deployments
from tauwatch.stream.redis.outbox import outbox_age

from .cards import encoded
from .command import Fork, tauwatch, tauwatch_json
from .servers import CLIENTS

PATIENCE = 300
"""Beside the chaos test, a service may get a tenth of a core, and have kernels to compile."""

both_clients = pytest.mark.parametrize("pipeline", CLIENTS, indirect=True)


def wait_for(condition, what="", seconds=PATIENCE, longest_pause=0.2):
    """A costly condition is asked less often, which leaves the processor to what it waits for."""
    deadline, spent = time.monotonic() + seconds, time.thread_time()
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(min(longest_pause, 0.02 + 20 * (time.thread_time() - spent)))
        spent = time.thread_time()
    return found


def step_until(condition, *services):
    """As the commands run them: an outage is waited out."""

    def stepped():
        for service in services:
            try:
                service.step()
            except ServerUnavailable:
                time.sleep(0.5)
        return condition()

    wait_for(stepped, longest_pause=0.02)


def drain(service):
    stop = threading.Event()
    timer = threading.Timer(PATIENCE, stop.set)
    timer.start()
    try:
        run(service, stop, until_drained=True)
    finally:
        timer.cancel()
    assert not stop.is_set(), "the service did not drain"


def chargeback(record, days=1, **changes):
    known = {"transaction_id": record["transaction_id"], "event_time": record["event_time"] + days * DAY}
    return known | {"is_fraud": True, "source": "chargeback"} | changes


class Process(Fork):
    def __init__(self, arguments, env):
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        super().__init__(arguments, env, self._log.name, self._log.name)

    @property
    def output(self):
        with open(self._log.name) as log:
            return log.read()

    def finish(self, status=0, seconds=300):
        assert self.wait(seconds) == status, self.output
        assert "Traceback" not in self.output, self.output

    def stop(self):
        self.terminate()
        self.finish()

    def crash(self):
        self.kill()
        self.wait()


class Pipeline(ExitStack):
    def __init__(self, env, store, cards, client="confluent"):
        super().__init__()
        self.store, self.cards, self.name = store, cards, store.name
        self.topics = Topics(store.name)
        self.env = env | {"TAUWATCH_NAME": store.name, "TAUWATCH_CLIENT": client}
        self.kafka = self.enter_context(connect(KafkaSettings(env["TAUWATCH_KAFKA"], client)))
        self.deployments = Deployments(store)
        self.callback(self._delete_topics)

    def run(self, *arguments, env=None, **options):
        return tauwatch(*arguments, env=self.env | (env or {}), **options)

    def json(self, *arguments, **options):
        return tauwatch_json(*arguments, env=self.env, **options)

    def start(self, *arguments, env=None):
        process = Process(arguments, self.env | (env or {}))
        self.callback(process.crash)
        return process

    def send(self, records, topic=None, partitions=4):
        """Dicts go as JSON, and anything else as it is. Records go to the partitions in turn."""
        topic = topic or self.topics.transactions
        partitions = self.kafka.create(topic, partitions, 3600).partitions
        with self.kafka.producer() as writer:
            writer.send(topic, ((place % partitions, b"key", encoded(record)) for place, record in enumerate(records)))
            writer.flush()

    def label(self, *records):
        self.send(records, self.topics.labels, 1)

    def deploy(self, bundle=None):
        bundle = bundle or self.cards.bundle
        self.deployments.deploy_if_new(bundle.metadata, bundle.to_bytes())

    def scorer(self, **options):
        if self.deployments.latest() is None:
            self.deploy()
        return ScoringService(self.kafka, self.store, **options)

    def monitor(self, **chosen):
        return MonitorService(self.kafka, self.store, chosen)

    def score_all(self, **options):
        with self.scorer(**options) as scorer:
            drain(scorer)

    def monitor_all(self, **chosen):
        with self.monitor(**chosen) as monitor:
            drain(monitor)
        return self.status()

    def status(self):
        return read_status(self.store)

    def scored(self):
        return int(self.store.call("hget", self.store.keys.counts, "scored") or 0)

    def stream(self, name):
        """A Redis stream's entries, read as another program would."""
        entries = self.store.call("xrange", f"{{{self.name}}}:{name}")
        return [{key.decode(): value.decode() for key, value in fields.items()} for _, fields in entries]

    def alerted(self):
        return sorted(alert["transaction_id"] for alert in self.stream("alerts"))

    def published(self):
        """The records of the topic of decisions, repeats too."""
        return [value for records in self.kafka.read_all(self.topics.decisions) for value in records.values]

    def has_published_all(self):
        return outbox_age(self.store) is None

    def assert_decided(self, scores):
        """``scores`` are by id, and None where any will do. Returns the answers to dead letters, and the repeats."""
        published = self.published()
        answers = [json.loads(value) for value in set(published)]
        scored = [answer for answer in answers if answer["score"] is not None]
        decisions = {answer["transaction_id"]: answer for answer in scored}
        missing, strays = len(scores.keys() - decisions.keys()), len(decisions.keys() - scores.keys())
        assert (missing, strays) == (0, 0), f"{missing} decisions are missing, and {strays} are of no transaction"
        assert len(scored) == len(decisions), "a repeat differs"
        wrong = [id for id, score in scores.items() if score not in (None, decisions[id]["score"])]
        assert not wrong, f"{len(wrong)} scores differ"
        alerts = {
            alert["transaction_id"]: {name: type(value)(alert[name]) for name, value in scored[0].items()}
            for alert in self.stream("alerts")
        }
        assert {id: answer for id, answer in decisions.items() if answer["action"] != "approve"} == alerts
        return [answer for answer in answers if answer["score"] is None], len(published) - len(answers)

    def send_chargebacks(self):
        """One for each fraud of the cards, known a day after it."""
        self.label(*map(chargeback, compress(self.cards.records, self.cards.table.frauds)))

    def assert_undisturbed(self):
        """All of the cards were scored once, and with `send_chargebacks` cost what they truly do."""
        self.label({"complete_through": self.cards.records[-1]["event_time"] + 40 * DAY})
        status, cards = self.monitor_all(), self.cards
        assert self.alerted() == cards.alerted()
        assert (self.scored(), status.transactions, status.duplicates) == (len(cards.ids), len(cards.ids), 0)
        assert (status.alerts, status.cost.booked, status.cost.estimate) == (
            len(cards.alerted()),
            cards.cost,
            cards.cost,
        )

    def _delete_topics(self):
        with suppress(TauwatchError):
            self.kafka.delete(self.topics.transactions)
            self.kafka.delete(self.topics.labels)
            self.kafka.delete(self.topics.decisions)
