import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tauwatch.consumer.webhook import Webhook
from tauwatch.domain import Flag, ServerUnavailable
from tauwatch.stream.entries import entry_fields


@pytest.fixture
def receiver():
    """Answers with each of its `refusals` in turn, and then accepts."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.refusals.pop(0) if server.refusals else 200
            server.accepted += [body] * (status == 200)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.refusals, server.accepted = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/s3cret"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def add_flag(store, id, state="raised", message="Move τ."):
    flag = Flag(
        id=id,
        state=state,
        kind=id.split("-")[0],
        severity="warning",
        model="m",
        event_time=1.0,
        message=message,
        evidence={},
    )
    store.call("xadd", store.keys.flags, entry_fields(flag))


def test_flags_arrive_in_order_through_refusals_and_restarts(store, receiver):
    add_flag(store, "refit-1")
    add_flag(store, "refit-1", "cleared")
    add_flag(store, "retrain-1", message="<!channel> & co")
    receiver.refusals += [500, 302]
    for _ in range(2):
        with pytest.raises(ServerUnavailable, match="answered"):
            Webhook(store, receiver.url, ["refit", "retrain"]).deliver()
    add_flag(store, "drift-1")
    add_flag(store, "retrain-1", "cleared")
    for _ in range(2):
        Webhook(store, receiver.url, ["refit", "retrain"]).deliver()
    assert [(body["flag"]["id"], body["flag"]["state"]) for body in receiver.accepted] == [
        ("retrain-1", "raised"),
        ("retrain-1", "cleared"),
    ]
    assert receiver.accepted[0]["text"].endswith("&lt;!channel&gt; &amp; co")


def test_the_monitor_retries_and_drift_does_not_page(pipeline, cards, receiver):
    pipeline.send(cards.records[:10])
    pipeline.score_all()
    add_flag(pipeline.store, "drift-9")
    add_flag(pipeline.store, "refit-9")
    receiver.refusals += [503, 429]
    done = pipeline.run("monitor", "--until-drained", "--webhook", receiver.url)
    assert [body["flag"]["id"] for body in receiver.accepted] == ["refit-9"]
    assert "503" in done.stderr
    assert "s3cret" not in done.stderr
