import os

import pytest

from support.cluster import Cluster
from support.private_redis import PrivateRedis
from support.servers import Servers, need


@pytest.fixture
def private_redis(tmp_path):
    need("redis-server")
    started = []

    def start(*options, **named):
        started.append(PrivateRedis(tmp_path, *options, **named))
        return started[-1]

    yield start
    for server in started:
        server.kill()


@pytest.fixture
def private_servers(tmp_path):
    """Kafka and Redis that a test may kill. It starts them itself."""
    need("java", "mvn", "redis-server")
    pair = Servers(tmp_path / "services")
    yield pair
    pair.down("--wipe")


@pytest.fixture(scope="module")  # idle brokers would slow the rest of the run
def cluster(tmp_path_factory):
    """Three brokers, and a Redis with a replica. A test that breaks them heals them.

    TAUWATCH_TEST_CLUSTER names the folder of one to use and leave running.
    """
    need("java", "mvn", "redis-server")
    kept = os.environ.get("TAUWATCH_TEST_CLUSTER")
    cluster = Cluster(kept or tmp_path_factory.mktemp("cluster"))
    try:
        yield cluster.up()
    finally:
        if not kept:
            cluster.down("--wipe")


@pytest.fixture(autouse=True)
def short_sessions(tmp_path, monkeypatch):
    """A dead scorer's partitions pass on after 3 seconds, not 10."""
    path = tmp_path / "kafka.properties"
    path.write_text("session.timeout.ms=3000\nheartbeat.interval.ms=500\n")
    monkeypatch.setenv("TAUWATCH_KAFKA_CONFIG", str(path))
