import fcntl
import gc
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from support.cards import Cards
from support.pipeline import Pipeline
from support.servers import Servers, need
from tauwatch.stream.redis.client import Store

# Files that mostly wait alternate with files that mostly compute.
LONGEST_FIRST = (
    *("faults/test_chaos.py", "workflows/test_real_data.py", "monitor/test_cost.py", "project/test_wheel.py"),
    *("faults/test_brokers.py", "faults/test_health.py", "project/test_compose.py", "workflows/test_retuning_loop.py"),
    "faults/test_kafka.py",
    *("faults/test_redis.py", "workflows/test_live_and_backtest.py", "faults/test_security.py"),
    *("consumer/scoring/test_decisions.py", "stream/kafka/test_clients.py", "faults/test_changes.py"),
    *("faults/test_export.py", "faults/test_records.py", "faults/test_dead_letters.py", "faults/test_clock.py"),
)

collect_ignore = ["support"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which the project does not ship."""
    folder = os.environ.get("TAUWATCH_DATA")
    if not folder:
        pytest.skip("TAUWATCH_DATA is not set, so there is no real data")
    return Path(folder)


@pytest.fixture(scope="session")
def servers():
    """Real Kafka and Redis, which all workers share. A test that breaks a server starts its own."""
    need("java", "mvn", "redis-server")
    folder = Path(os.environ["TAUWATCH_TEST_SERVICES"])
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "starting").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return Servers(folder).up()


@pytest.fixture
def store(servers):
    """Real Redis, under a pipeline name that no other test has."""
    store = Store.connect(servers.redis, f"test-{uuid.uuid4().hex[:12]}")
    yield store
    store.clear()


@pytest.fixture(scope="session")
def cards(tmp_path_factory):
    """A small file of synthetic card payments, and a bundle without history that is trained on its first half."""
    return Cards(tmp_path_factory.mktemp("cards"))


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The same with history: cards are stolen, and terminals compromised."""
    return Cards(tmp_path_factory.mktemp("shop"), rows=24_000, days=80, history=True)


@pytest.fixture
def pipeline(request, servers, store, cards):
    """A pipeline on the real servers. `both_clients` runs a test on each Kafka client."""
    with Pipeline(servers.env, store, cards, getattr(request, "param", "confluent")) as pipeline:
        yield pipeline


def pytest_configure(config):
    """TAUWATCH_TEST_SERVICES names the folder of a pair of servers to use and leave running. Workers inherit it."""
    if not os.environ.get("TAUWATCH_TEST_SERVICES"):
        folder = os.environ["TAUWATCH_TEST_SERVICES"] = tempfile.mkdtemp(prefix="tauwatch-services-")
        config.add_cleanup(lambda: shutil.rmtree(folder))
        config.add_cleanup(lambda: Servers(folder).down("--wipe"))


def pytest_collection_modifyitems(items):
    """Workers take whole files in this order, so the run ends with short ones."""
    places = {name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0].removeprefix("tests/"), len(places)))


def pytest_collection_finish():
    """As the commands do: a collection would otherwise walk all that the imports made."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Count a skipped test as a failure.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report
