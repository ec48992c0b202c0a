"""Drives a pipeline on real servers: through the command line, or by stepping its services in this process."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress

import pytest

from tauwatch.consumer.monitor_service import MonitorService
from tauwatch.consumer.scorer import Scorer
from tauwatch.domain import TauwatchError
from tauwatch.stream.deployments import Deployments
from tauwatch.stream.kafka_settings import KafkaSettings
from tauwatch.stream.names import Topics
from tauwatch.stream.status import read_status

from .cards import encoded
from .command import TAUWATCH, tauwatch, tauwatch_json
from .servers import CLIENTS

both_clients = pytest.mark.parametrize("pipeline", CLIENTS, indirect=True)


def wait_for(condition, what="", seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.02)
    return found


def drain(service):
    wait_for(lambda: _step_until_idle(service) and service.drained(), "the service to drain")


def _step_until_idle(service):
    while service.step():
        pass
    return True


class Process(subprocess.Popen):
    def __init__(self, arguments, env):
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        super().__init__([TAUWATCH, *map(str, arguments)], env=os.environ | env, stdout=self._log, stderr=self._log)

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
        self.kafka = self.enter_context(KafkaSettings(env["TAUWATCH_KAFKA"], client).connect())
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
        with self.kafka.writer() as writer:
            writer.send(topic, ((place % partitions, None, encoded(record)) for place, record in enumerate(records)))
            writer.flush()

    def label(self, *records):
        self.send(records, self.topics.labels, 1)

    def deploy(self, bundle=None):
        bundle = bundle or self.cards.bundle
        self.deployments.deploy_if_new(bundle.card, bundle.to_bytes())

    def scorer(self, **options):
        if self.deployments.latest() is None:
            self.deploy()
        return Scorer(self.kafka, self.store, **options)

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

    def _delete_topics(self):
        with suppress(TauwatchError):
            self.kafka.delete(self.topics.transactions)
            self.kafka.delete(self.topics.labels)
