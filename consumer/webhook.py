"""Posting flags and problems to a webhook: at least once, and from where the last monitor left off."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

import msgspec

from ..domain import Clock, Flag, TauwatchError
from ..domain.problem import redis_away
from ..domain.times import MINUTE
from ..stream.entries import from_entry, read_entries
from ..stream.flag_log import stored_flags
from ..stream.status import read_status
from ..stream.store import Store
from ..stream.workers import new_worker_id
from .service import Every
from .webhook_client import PostRefused, WebhookClient, WebhookUnavailable

log = logging.getLogger(__name__)

LASTING_SECONDS = 10.0
"""A problem is posted once it has lasted this long, and so is its end. A restart or an election pages nobody."""
_LEASE_SECONDS = 15.0
_ROUND_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0
_REFUSED_AGAIN_SECONDS = 10 * MINUTE
_LAST_TRIES = 5


class Webhook:
    """It has a lease of its own, since a monitor that waits for Kafka holds none and has the most to tell."""

    def __init__(self, store: Store, url: str, kinds: Collection[str], clock: Clock = time) -> None:
        self._store, self._client, self._kinds, self._clock = store, WebhookClient(url), kinds, clock
        self._id, self._is_poster, self._finished = new_worker_id(), False, False
        self._working = threading.Lock()
        self._flags, self._problems = _Backoff(clock), _Backoff(clock)
        self._offer_refused = Every(_REFUSED_AGAIN_SECONDS, clock)
        self._posted: dict[str, str] = {}
        """The problems that the receiver knows of, by kind. They are in memory too, for when Redis is away."""
        self._changed_at: dict[str, float] = {}

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_ROUND_SECONDS):
            self.step()

    def step(self) -> None:
        """Flags and problems fail apart, so that neither holds the other up."""
        with self._working:
            if self._finished:
                return
            with suppress(TauwatchError):
                self._take_lease()
            if not self._is_poster:
                return
            self._flags.attempt(self.deliver)
            if "problem" in self._kinds:
                self._problems.attempt(self.announce)
            with suppress(TauwatchError):
                self._save_trouble()

    def finish(self, last_tries: bool) -> None:
        """What the last tries leave is posted by the next monitor."""
        with self._working, suppress(TauwatchError):
            self._finished = True
            for attempt in range(_LAST_TRIES if last_tries and self._take_lease() else 0):
                time.sleep(attempt * _ROUND_SECONDS / 2)
                if self._flags.attempt(self.deliver, at_once=True):
                    break
            if self._is_poster:
                self._save_trouble()
                self._store.run("lease", "webhook", self._id, 0)

    def deliver(self) -> None:
        """Post every flag that is due, in order. Raises `WebhookUnavailable` at the first that must wait."""
        store = self._store
        if not store.call("hexists", store.keys.webhook, "delivered"):
            # A webhook that is added late hears of open flags, not of history.
            history = [flag.id for flag in stored_flags(store) if flag.cleared_at is not None]
            self._put("history", " ".join(history))
            self._put("delivered", "0-0")
        delivered, history = store.call("hmget", store.keys.webhook, ["delivered", "history"])
        if self._offer_refused.due():
            for flag in self._refused_flags():
                self._post_flag(Flag(**{name: getattr(flag, name) for name in Flag.__struct_fields__}))
        for entry, fields in read_entries(store, store.keys.flags, delivered):
            flag = from_entry(fields, Flag)
            if flag.kind in self._kinds and flag.id.encode() not in history.split():
                self._post_flag(flag)
            self._put("delivered", entry)

    def announce(self) -> None:
        """Post the problems that have begun or ended."""
        try:
            status, found = read_status(self._store), dict[str, str]()
            for kind, message in zip(status.problem_kinds, status.problems, strict=True):
                found[kind] = f"{found.get(kind, '')} {message}".strip()
        except TauwatchError as error:
            found = self._posted | {"redis_away": redis_away(error).message}
        now = self._clock.time()
        changed = (found.keys() ^ self._posted.keys()) - {"webhook"}
        self._changed_at = {kind: self._changed_at.get(kind, now) for kind in sorted(changed)}
        for kind, since in self._changed_at.items():
            if now - since >= LASTING_SECONDS:
                self._post_problem(kind, found.get(kind))

    def _take_lease(self) -> bool:
        was_poster = self._is_poster
        self._is_poster = self._store.run("lease", "webhook", self._id, int(_LEASE_SECONDS * 1000)) >= 0
        if self._is_poster and not was_poster:
            self._posted = msgspec.json.decode(self._get("problems") or "{}")
        return self._is_poster

    def _post_flag(self, flag: Flag) -> None:
        text = f"{self._store.name}: {flag.kind} {flag.state}. {flag.message}"
        refused = set(self._get("refused").split()) - {flag.id}
        if why := self._post(text, flag=flag):
            refused.add(flag.id)
            self._put("refused_why", why)
        self._put("refused", " ".join(refused))

    def _post_problem(self, kind: str, message: str | None) -> None:
        state, said = ("raised", message) if message else ("cleared", f"It is over: {self._posted[kind]}")
        problem = {"kind": kind, "state": state, "message": said}
        self._post(f"{self._store.name}: problem {state}. {said}", problem=problem)
        self._posted = {other: text for other, text in self._posted.items() if other != kind}
        self._posted |= {kind: message} if message else {}

    def _post(self, text: str, **fields: object) -> str:
        """Why the receiver has refused it for good, or ""."""
        try:
            self._client.post(text, pipeline=self._store.name, **fields)
            why = ""
        except PostRefused as refusal:
            log.warning("%s; that post is passed over", refusal)
            why = str(refusal)
        with suppress(TauwatchError):
            self._put("last_refusal", why)
            self._take_lease()
        return why

    def _refused_flags(self) -> list[Flag]:
        """Those that nobody has heard of, and that still hold."""
        refused = self._get("refused").split()
        flags = stored_flags(self._store) if refused else []
        return [flag for flag in flags if flag.id in refused and flag.cleared_at is None and not flag.acknowledged]

    def _save_trouble(self) -> None:
        """For `status`."""
        self._put("problems", msgspec.json.encode(self._posted))
        unheard, trouble = ", ".join(flag.id for flag in self._refused_flags()), ""
        if waiting := self._flags.failure or self._problems.failure:
            trouble = f"{waiting}. Posts wait and are tried again: check the receiver and --webhook."
        elif unheard:
            trouble = (
                f"{self._get('refused_why')}, so nobody was told of {unheard}. Mend the receiver or --webhook, or run "
                "`tauwatch flags ack`."
            )
        elif refusal := self._get("last_refusal"):
            trouble = f"{refusal} to the last post. Mend the receiver or --webhook."
        self._put("trouble", trouble)

    def _get(self, field: str) -> str:
        return (self._store.call("hget", self._store.keys.webhook, field) or b"").decode()

    def _put(self, field: str, value: str | bytes) -> None:
        self._store.run("put", "webhook", field, value)


class _Backoff:
    """Tries a job less and less often while it fails."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pause = self._not_before = 0.0
        self.failure = ""

    def attempt(self, job: Callable[[], None], at_once: bool = False) -> bool:
        if not at_once and self._clock.time() < self._not_before:
            return False
        try:
            job()
        except WebhookUnavailable as error:
            log.warning("%s; it will be tried again", error)
            self._pause = min(max(2 * self._pause, _ROUND_SECONDS), _LONGEST_PAUSE_SECONDS)
            self._not_before, self.failure = self._clock.time() + self._pause, str(error)
            return False
        except TauwatchError:  # from Redis, which the monitor's own loop reports
            return False
        self._pause, self.failure = 0.0, ""
        return True
