"""Posting flags to a webhook: in order, at least once, and from where the last monitor left off."""

import http.client
import logging
import re
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Collection
from html import escape

import msgspec

from ..domain import Flag, ServerUnavailable, TauwatchError
from ..stream.entries import from_entry, read_entries
from ..stream.flag_log import stored_flags
from ..stream.store import Store

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 60.0
_LAST_TRIES = 5


class Webhook:
    def __init__(self, store: Store, url: str, kinds: Collection[str]) -> None:
        if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?([/?][!-~]*)?", url, re.ASCII):
            raise TauwatchError("the webhook's URL should read https://host/path")
        self._store, self._url, self._kinds = store, url, kinds
        self._delivering = threading.Lock()
        # No redirects: urllib would follow one with a GET, and take its 200 for a delivery.
        self._opener = urllib.request.OpenerDirector()
        for handler in (urllib.request.ProxyHandler, urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
            self._opener.add_handler(handler())

    def deliver(self) -> None:
        """Post every flag that is due. Raises `ServerUnavailable` at the first that is not accepted."""
        store = self._store
        if not store.call("exists", store.keys.webhook):
            # A webhook that is added late hears of open flags, not of history.
            history = [flag.id for flag in stored_flags(store) if flag.cleared_at is not None]
            store.call("hset", store.keys.webhook, mapping={"delivered": "0-0", "history": " ".join(history)})
        delivered, history = store.call("hmget", store.keys.webhook, ["delivered", "history"])
        for entry, fields in read_entries(store, store.keys.flags, delivered):
            flag = from_entry(fields, Flag)
            if flag.kind in self._kinds and flag.id.encode() not in history.split():
                self._post(flag)
            store.run("put", "webhook", "delivered", entry)

    def run(self, stop: threading.Event, is_active: Callable[[], bool]) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while not stop.wait(pause):
            settled = not is_active() or self._try()
            pause = _FIRST_PAUSE_SECONDS if settled else min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def finish(self) -> None:
        """A few last tries. What they leave is posted by the next monitor."""
        for attempt in range(_LAST_TRIES):
            time.sleep(attempt * _FIRST_PAUSE_SECONDS)
            if self._try():
                return

    def _try(self) -> bool:
        try:
            with self._delivering:
                self.deliver()
        except TauwatchError as error:
            log.warning("%s; the flag will be posted again", error)
            return False
        return True

    def _post(self, flag: Flag) -> None:
        text = f"{self._store.name}: {flag.kind} {flag.state}. {flag.message}"
        # Slack reads <...> as a mention or a link.
        body = msgspec.json.encode({"text": escape(text, quote=False), "pipeline": self._store.name, "flag": flag})
        request = urllib.request.Request(self._url, body, {"Content-Type": "application/json"})
        try:
            with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as answer:
                status = answer.status
        except (OSError, http.client.HTTPException) as error:
            # Only the reason: the URL is a secret.
            reason = error.reason if isinstance(error, urllib.error.URLError) else type(error).__name__
            raise ServerUnavailable(f"The webhook does not answer ({reason})") from None
        if not 200 <= status < 300:
            raise ServerUnavailable(f"The webhook answered {status}")
