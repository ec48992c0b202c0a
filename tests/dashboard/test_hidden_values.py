import re

from msgspec.structs import replace

from support.alerts import alert, raise_alerts
from tauwatch.domain import Reason


def test_the_queue_tells_a_hidden_value_from_a_missing_one(client, store, publish):
    publish()
    reasons = [Reason("holder", None, 0.4, hidden=True), Reason("channel", None, 0.1)]
    raise_alerts(store, [replace(alert("t1"), reasons=reasons)])
    page = re.sub(r"<[^>]*>", "", client.get("/queue").text)
    assert "holder = hidden" in page
    assert "channel = missing" in page
