import gc
import logging
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tauwatch.domain import TauwatchError
from tauwatch.util.retry import poll_until
from tauwatch.workflows.services import MappingOptions, Pipeline


def process_settings():
    handlers = [logging.getLogger(name).handlers[:] for name in (None, "tauwatch", "kafka.net")]
    return handlers, signal.getsignal(signal.SIGTERM)


def connected(pipeline):
    env = pipeline.env
    return Pipeline.connect(env["TAUWATCH_NAME"], kafka=env["TAUWATCH_KAFKA"], redis=env["TAUWATCH_REDIS"])


def test_both_services_run_in_threads_until_they_are_stopped(pipeline, cards, monkeypatch):
    for name in ("freeze", "set_threshold"):
        monkeypatch.setattr(gc, name, lambda *_: pytest.fail("the garbage collector was changed"))
    before, stop, started = process_settings(), threading.Event(), threading.Event()
    pipeline.send(cards.records[:500])
    with connected(pipeline) as ours, ThreadPoolExecutor() as threads:
        try:
            scorer = threads.submit(ours.consume, cards.bundle, stop=stop, on_start=started.set)
            monitor = threads.submit(ours.monitor, stop=stop)
            assert started.wait(60)
            assert poll_until(lambda: ours.status().monitor.overall.transactions == 500, 60, 0.1)
        finally:
            stop.set()
        assert (scorer.result(), monitor.result()) == (500, None)
        assert ours.status().workers == []
    assert pipeline.alerted() == cards.alerted(500)
    assert process_settings() == before


def test_mistakes_are_refused_before_anything_is_stored(pipeline, cards):
    with connected(pipeline) as ours:
        with pytest.raises(TauwatchError, match="no time unit 'minutes'"):
            ours.consume(cards.bundle, mapping=MappingOptions(time_unit="minutes"))
        with pytest.raises(TauwatchError, match=r"no setting 'automatic'; there are .*auto"):
            ours.monitor({"automatic": True})
        for settings in ({"auto": 1}, {"horizon": "30d"}):
            with pytest.raises(TauwatchError, match=f"the monitor's settings: Expected .*{min(settings)}"):
                ours.monitor(settings)
        with pytest.raises(TauwatchError, match="the mapping: Expected `str`"):
            ours.consume(cards.bundle, mapping=MappingOptions(paths={"amount": 5}))
        with pytest.raises(TauwatchError, match="neither epoch seconds"):
            ours.consume(cards.bundle, start="yesterday")
        assert ours.status().deployment is None
