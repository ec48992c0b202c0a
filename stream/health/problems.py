"""What is wrong with a pipeline, from what its services have left in Redis."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ...domain import Deployment, ServerUnavailable, Snapshot, TauwatchError
from ...domain.problems import Problem, ProblemKind, redis_away
from ...domain.times import DAY, HOUR, MINUTE, format_duration, format_time
from ..names import Topics
from ..redis.alerts.backlog import oldest_alert_age, read_backlog
from ..redis.checkpoint import IMPLAUSIBLE_SECONDS, Checkpoint, ImplausibleTime
from ..redis.client import Memory, Store
from ..redis.dead_letters import newest_dead_letters
from ..redis.deployments import Deployments
from ..redis.ledger import last_scored_at
from ..redis.mappings import stored_mapping
from ..redis.outbox import decisions_setting, outbox_age
from ..redis.webhook import read_webhook_trouble
from ..redis.workers import CATCHING_UP, FAILED, STUCK_SECONDS, Role, Workers

MANY_DEAD_LETTERS = 20
"""Fewer are taken for stray bad records."""
MANY_WITHOUT_A_KEY = 200
"""In a row. Fewer may be payments that have no card."""
LATE_DECISION_SECONDS = 15.0
"""Longer than other scorers take to publish the decisions of one that died."""
_KEYLESS = {"card": "each is scored as a new card", "merchant": "no merchant's frauds are known"}
_SHORTEST_SILENCE = 15 * MINUTE
_STORED_ROW_BYTES = 20
_COMMANDS = {"scorer": "consume", "monitor": "monitor"}
_FIX_LABELS = (
    "To read them again, start `tauwatch monitor` with every `--label-field NAME=PATH` that is needed, and the right "
    "`--label-time-unit`; `tauwatch labels skip` goes on without them."
)
_STRAYS: dict[ImplausibleTime, str] = {
    "future_transactions": "Transactions are dated over a day ahead ({count:,} recently). They were scored, and do not "
    "move the monitor's clock. Check the sender's clock and --time-unit.",
    "future_labels": "Labels are dated over a day ahead ({count:,} recently), and were taken as known now. Check that "
    "`event_time` is when a label became known.",
    "future_marks": "`complete_through` marks lie over a day in the future ({count:,} recently), and were ignored. "
    "Check the sender's clock.",
    "early_marks": "A `complete_through` mark was far ahead of the transactions that followed it, so the monitor has "
    "gone back to its state before the mark. Check the times in the marks.",
}


@dataclass(frozen=True)
class Diagnosis:
    store: Store
    deployment: Deployment | None
    workers: Workers
    counts: Counter[str]
    lag: int | None
    checkpoint: Checkpoint | None
    snapshot: Snapshot

    def problems(self) -> list[Problem]:
        """Causes come before their effects."""
        memory = self.store.memory()
        found = [*self._outages(memory), *self._redis(memory)]
        if trouble := read_webhook_trouble(self.store):
            found.append(Problem("webhook", trouble))
        if self.deployment is None:
            advice = "run `tauwatch consume --model BUNDLE`, with --topic, --from and --field for a topic of your own"
            return [Problem("not_started", f"Pipeline {self.store.name!r} has not started: {advice}."), *found]
        found += [*self._missing_services(), *self._decisions(), *self._records()]
        found += [*self._history_keys(), *self._monitor_inputs()]
        if not {"kafka_away", "redis_away", "redis_full", "no_scorer"} & {problem.kind for problem in found}:
            found += [*self._stuck(), *self._traffic()]
        return found

    def doubts(self) -> list[str]:
        """What looks off, and is not yet a problem."""
        found, reading = [], self.checkpoint and self.checkpoint.reading
        if reading and reading.unreadable and not reading.held:
            found.append(f"Some labels cannot be read ({reading.unreadable:,}): {_ended(reading.cause)} {_FIX_LABELS}")
        horizon = self.checkpoint.horizon if self.checkpoint else 0
        if reading and self._lacks_labels() and reading.whole_from > (self.snapshot.clock or 0) - horizon:
            found.append("Advice rests in part on transactions whose labels are missing.")
        found += filter(None, [self.backlog()])
        if self._is_volatile and self.store.has_replica():
            found.append(
                "Redis has a replica but no append-only log, so a restart without a failover loses the pipeline."
            )
        return found

    def backlog(self) -> str:
        """What to say while the monitor's figures are for only a part of the traffic."""
        done, scored = self.snapshot.overall.transactions, self.counts["scored"] - self.snapshot.duplicates
        is_slow = any(worker.state == CATCHING_UP for worker in self.workers.live)
        if done >= scored * (1 if is_slow else 0.5) or not self._running("monitor"):
            return ""
        figures = f"its figures are for {done:,} of {scored:,} transactions" if done else "has no figures yet"
        return f"The monitor is catching up, and {figures}."

    def notes(self) -> list[str]:
        """What stays true for long, and so has no bearing on health."""
        return [*self._scoring_notes(), *self._label_notes()]

    @cached_property
    def publishes(self) -> bool:
        return bool(decisions_setting(self.store))

    @cached_property
    def decision_delay(self) -> float:
        return outbox_age(self.store) or 0.0

    def _scoring_notes(self) -> Iterator[str]:
        if count := self.counts["unseen_missing"]:
            yield (
                f"Values were missing in features that were never missing in training ({count:,} so far), so the model "
                "has not learnt what that means. Check the sender, or train on data that has such gaps."
            )
        if self.decision_delay > LATE_DECISION_SECONDS and not self.publishes:
            yield "Some decisions from before they were turned off are unpublished. Each scorer that starts tries them."

    def _label_notes(self) -> list[str]:
        if self.checkpoint is None:
            return []
        missing = (
            "Labels left their topic before the monitor read them, so cost, precision and recall are off for the "
            f"transactions before {format_time(self.checkpoint.reading.whole_from)}."
        )
        return list(filter(None, [missing if self._lacks_labels() else "", self.checkpoint.retention]))

    def _lacks_labels(self) -> bool:
        periods, checkpoint = self.snapshot.periods, self.checkpoint
        return bool(periods and checkpoint and periods[0].end <= checkpoint.reading.whole_from)

    def _running(self, role: Role) -> bool:
        return any(worker.role == role for worker in self.workers.live)

    def _outages(self, memory: Memory) -> Iterator[Problem]:
        troubles: dict[ProblemKind, str] = {
            "redis_away" if worker.trouble.startswith("Redis") else "kafka_away": worker.trouble
            for worker in self.workers.live
            if worker.trouble
        }
        for kind, trouble in troubles.items():
            if kind == "kafka_away" or not memory.is_nearly_full:
                yield Problem(kind, f"{trouble.rstrip('.')}. The services are waiting, and go on once it is fixed.")

    def _redis(self, memory: Memory) -> Iterator[Problem]:
        if memory.is_nearly_full:
            full = f"Redis is {memory.used / memory.limit:.0%} full, so scorers pause"
            yield Problem("redis_full", f"{full}. {self._why_full(memory)}.")
        if self._is_volatile and not self.store.has_replica():
            yield Problem(
                "redis_unsafe",
                "Redis has no append-only persistence, so a restart loses alerts, verdicts and models: "
                "set `appendonly yes`.",
            )
        try:
            self.store.refuse_eviction()
        except TauwatchError as error:
            yield Problem("redis_unsafe", f"{error}.")

    @cached_property
    def _is_volatile(self) -> bool:
        return self.store.is_volatile()

    def _why_full(self, memory: Memory) -> str:
        backlog = read_backlog(self.store)
        held = backlog.bytes * backlog.unfinished // max(backlog.alerts, 1)
        if held > self._transaction_bytes():
            whose = f"group {backlog.group!r} has not finished" if backlog.group else "nobody has worked"
            is_enough = not Memory(memory.used - held, memory.limit).is_nearly_full
            return (
                f"It holds {backlog.unfinished:,} alerts that {whose}: work the queue, close old ones with `tauwatch "
                f"alerts close --older-than {self._half_the_oldest_alerts_age()}`, or remove an abandoned group with "
                "`alerts remove-group`"
                + ("" if is_enough else ". Even without them, one label horizon cannot fit: raise maxmemory")
            )
        if not self._running("monitor"):
            return "Start the monitor, which trims it"
        if self.checkpoint and self.checkpoint.reading.held:
            return "The monitor trims nothing while it waits for the unreadable labels"
        return "The transactions of one label horizon cannot fit: raise maxmemory"

    def _half_the_oldest_alerts_age(self) -> str:
        half = oldest_alert_age(self.store) / 2
        return f"{half // DAY:.0f}d" if half >= DAY else f"{half // HOUR:.0f}h"

    def _transaction_bytes(self) -> int:
        """Roughly: Redis holds all that was scored, less what has matured."""
        since = (self.snapshot.clock or 0) - (self.checkpoint.horizon if self.checkpoint else 0)
        matured = sum(period.performance.transactions for period in self.snapshot.periods if period.end < since)
        return _STORED_ROW_BYTES * (self.counts["scored"] - self.snapshot.duplicates - matured)

    def _missing_services(self) -> list[Problem]:
        """Services also fall silent when Redis takes no writes, as a replica or a primary without its replicas."""
        found = [*self._services("scorer"), *self._services("monitor")]
        try:
            if found:
                self.store.check_writable()
        except ServerUnavailable as error:
            return [redis_away(error)]
        except TauwatchError:  # whoever asks may only read
            pass
        return found

    def _services(self, role: Role) -> Iterator[Problem]:
        lost = [worker for worker in self.workers.lost if worker.role == role]
        start, fate = f"`tauwatch {_COMMANDS[role]}`", ""
        if lost:
            last = lost[-1]
            how = f"ended with: {last.trouble.rstrip('.')}" if last.state == FAILED else "was killed, or is frozen"
            fate = f" The {role} {last.id}, last seen at {format_time(last.seen_at)}, {how}."
        if self._running(role):
            if lost:
                yield Problem("worker_lost", f"{fate.strip()} The others go on; start another with {start}.")
        elif role == "scorer":
            waiting = f", and {self.lag:,} records are waiting" if self.lag else ""
            yield Problem("no_scorer", f"No scorer is running{waiting}: start {start}.{fate}")
        else:
            unread = self.counts["scored"] - self.snapshot.overall.transactions - self.snapshot.duplicates
            behind = f", so cost and advice leave out the last {unread:,} transactions" if unread > 0 else ""
            yield Problem("no_monitor", f"No monitor is running{behind}: start {start}.{fate}")

    def _stuck(self) -> Iterator[Problem]:
        for worker in self.workers.live:
            if worker.stalled > STUCK_SECONDS:
                stood = f"has stood still for {format_duration(worker.stalled)}"
                yield Problem("worker_stuck", f"The {worker.role} {worker.id} {stood}: see its log, and restart it.")
        if stuck := sorted({partition for worker in self.workers.live for partition in worker.stuck}):
            yield Problem(
                "worker_stuck",
                f"Records have waited for over {format_duration(STUCK_SECONDS)} in partition "
                f"{', '.join(map(str, stuck))}, and none is scored: see the scorers' logs, and restart them.",
            )

    def _traffic(self) -> Iterator[Problem]:
        advice = "check the producer, and the topic that `consume` reads"
        if not self.counts["scored"]:
            yield Problem("no_traffic", f"No transaction has been scored yet: {advice}.")
        elif self.checkpoint and not self.checkpoint.replay:
            silence = self.store.time() - last_scored_at(self.store)
            # The longest pause may have been an outage too.
            usual = [0.0, 0.0, *sorted(self.checkpoint.pauses.values())][-2]
            if silence > max(_SHORTEST_SILENCE, 2 * usual):
                yield Problem("no_traffic", f"No transaction has been scored for {format_duration(silence)}: {advice}.")

    def _decisions(self) -> Iterator[Problem]:
        if self.publishes and self.decision_delay > LATE_DECISION_SECONDS:
            advice = "see the scorers' logs" if self._running("scorer") else "a scorer publishes them when it starts"
            yield Problem(
                "decisions",
                f"Decisions have waited for {format_duration(self.decision_delay)} to be published to topic "
                f"{Topics(self.store.name).decisions}, and are kept in Redis: {advice}.",
            )

    def _records(self) -> Iterator[Problem]:
        waiting = self.counts["dead_letters"] - self.counts["dead_given_up"]
        if waiting >= MANY_DEAD_LETTERS:
            causes = Counter(letter.cause for letter in newest_dead_letters(self.store, MANY_DEAD_LETTERS))
            cause = "".join(f": {cause}" for cause, _ in causes.most_common(1))
            yield Problem(
                "dead_letters",
                f"{waiting:,} records could not be scored, and are dead letters{_ended(cause)} Fix the sender or "
                "`consume --field`. Then score them with `tauwatch dead retry`, which takes --field and --time-unit "
                "too; if no mapping can read them, send them again and run `dead drop`.",
            )

    def _history_keys(self) -> Iterator[Problem]:
        for role, effect in _KEYLESS.items():
            count = self.counts[f"without_{role}"]
            schema = Deployments(self.store).schema() if count >= MANY_WITHOUT_A_KEY else None
            if schema and schema.history and (column := schema.history_columns[role]):
                path = stored_mapping(self.store, "transactions").paths.get(column, column)
                yield Problem(
                    "no_history",
                    f"None of the last {count:,} transactions has a {role} in the field `{path}`, so {effect}. Have it "
                    f"sent, or say where it is with `tauwatch consume --field {column}=PATH`.",
                )

    def _monitor_inputs(self) -> Iterator[Problem]:
        if self.checkpoint is None:
            return
        reading, replay, now = self.checkpoint.reading, self.checkpoint.replay, time.time()
        if reading.held:
            count = f"{reading.unreadable:,} labels" if reading.unreadable else "Labels"
            yield Problem(
                "unreadable_labels",
                f"{count} are unreadable, so nothing matures and advice waits: {_ended(reading.cause)} {_FIX_LABELS}",
            )
        for kind, sighting in self.checkpoint.strays.items():
            if now - sighting.last < IMPLAUSIBLE_SECONDS:
                yield Problem("stray_times", _STRAYS[kind].format(count=sighting.count))
        if replay and replay.done and (others := self.snapshot.overall.transactions - replay.rows) > 0:
            yield Problem(
                "replay",
                f"This pipeline runs on a replay's clock, and {others:,} other transactions have come, which it cannot "
                "evaluate: give live traffic a pipeline of its own with --name.",
            )
        elif replay and not (replay.done or replay.paused or replay.is_running(now)) and self._monitor_is_current():
            yield Problem(
                "replay",
                f"A replay stopped after {replay.rows:,} transactions, and the monitor's clock waits for it: "
                "repeat its command, or `tauwatch reset`.",
            )

    def _monitor_is_current(self) -> bool:
        return any(worker.role == "monitor" and not worker.trouble for worker in self.workers.live)


def _ended(cause: str) -> str:
    return cause if cause.endswith("?") else f"{cause}."
