"""Starting a pipeline's services, from Python or for the command line.

Heavy imports stand inside the methods, so that a scorer does not load the monitor's libraries, nor the reverse.
"""

import logging
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import asdict

from ..consumer.runner import Service, run
from ..domain import TauwatchError
from ..domain.flags import DEFAULT_WEBHOOK_KINDS, FLAG_KINDS
from ..domain.times import parse_time
from ..domain.undo_stack import set_prices
from ..stream.health.preflight import refuse_unfit_start
from ..stream.health.status import Status, read_status
from ..stream.kafka import KafkaSettings, connect
from ..stream.kafka.base import Broker, Start
from ..stream.names import Topics
from ..stream.redis.alerts.queue import ALERTS_KEPT
from ..stream.redis.client import Store
from ..stream.redis.deployments import Deployments, priced
from ..stream.redis.mappings import save_mapping, stored_mapping
from ..stream.redis.migration import upgrade
from ..stream.redis.monitor_state import read_checkpoint
from ..stream.redis.offsets import read_progress
from ..stream.redis.outbox import set_decisions
from ..stream.redis.workers import Heartbeat
from ..stream.serde.labels import LABEL_FIELDS, LabelDecoder
from ..stream.serde.mapping import TIME_UNITS, RecordKind, TopicMapping
from ..stream.serde.transactions import TransactionDecoder, mappable_fields

if TYPE_CHECKING:
    from ..consumer.scoring.dry_run import Preview
    from ..dashboard.web.listener import Listener
    from ..models import Bundle

log = logging.getLogger(__name__)

_DRY_RUN_RECORDS = 10


@dataclass(frozen=True)
class MappingOptions:
    """What a user says of a topic. What is not said stays as the pipeline has stored it."""

    topic: str | None = None
    paths: dict[str, str] | None = None
    time_unit: str | None = None
    alert_fields: tuple[str, ...] | None = None

    def applied_to(self, store: Store, kind: RecordKind, fields: set[str], started: bool) -> TopicMapping:
        """``fields`` are the names that can be mapped, and ``started`` says that the stored topic has been read."""
        before = stored_mapping(store, kind)
        given = {name: value for name, value in vars(self).items() if value is not None}
        mapping = _checked(asdict(before) | given, TopicMapping, "the mapping")
        if mapping.time_unit not in TIME_UNITS:
            raise TauwatchError(f"there is no time unit {mapping.time_unit!r}; there are {', '.join(TIME_UNITS)}")
        if unknown := sorted(set(self.paths or ()) - fields - set(mapping.alert_fields)):
            raise TauwatchError(f"there is no field {unknown[0]!r} to map; there are {', '.join(sorted(fields))}")
        if started and mapping.topic != before.topic:
            raise TauwatchError(
                f"pipeline {store.name!r} reads its {kind} from topic {before.topic}: give the new topic a pipeline "
                "of its own with --name, or clear this one with `tauwatch reset`"
            )
        return mapping


_AS_STORED = MappingOptions()


@dataclass(frozen=True)
class Pipeline:
    """One pipeline on its two servers. `consume` and `monitor` do what the commands of those names do.

    Each runs in the calling thread until ``stop`` is set or, with ``until_drained``, until all that was sent is done.
    ``on_start`` is called once the service is ready, and ``listener`` is a port for its dashboard or metrics.
    """

    kafka: Broker
    store: Store

    @classmethod
    @contextmanager
    def connect(
        cls,
        name: str | None = None,
        *,
        kafka: str | None = None,
        redis: str | None = None,
        client: str | None = None,
        kafka_config: str | PathLike[str] | None = None,
    ) -> Iterator[Pipeline]:
        """Each argument is the command line's option of that name, and has the same variable and default."""
        store = Store.connect(redis, name)
        settings = KafkaSettings.gather(store.name, kafka, client, Path(kafka_config) if kafka_config else None)
        with connect(settings) as broker:
            yield cls(broker, store)

    def consume(
        self,
        model: Bundle | str | PathLike[str] | None = None,
        *,
        mapping: MappingOptions = _AS_STORED,
        start: str | float | None = None,
        warm: str | PathLike[str] | None = None,
        decisions: bool | None = None,
        skip_gap: bool = False,
        until_drained: bool = False,
        stop: threading.Event | None = None,
        on_start: Callable[[], object] = lambda: None,
        listener: Listener | None = None,
    ) -> int:
        """Score transactions and write their alerts. Returns how many records this scorer read.

        ``warm`` is a file of earlier transactions, or "topic". ``decisions`` turns their publishing on or off for the
        whole pipeline, and None leaves it as it is.
        """
        from ..consumer.scoring.publisher import create_decisions_topic
        from ..consumer.scoring.service import ScoringService

        kafka, store, bundle, start = self.kafka, self.store, self._bundle(model), parse_start(start)
        chosen = self._transactions_mapping(bundle, mapping)
        if chosen.topic != Topics(store.name).transactions:
            kafka.require(chosen.topic)
            if start is None and not read_progress(store).topic_id:
                raise TauwatchError(f"say where to begin in topic {chosen.topic}: --from earliest, latest or a time")
        store.refuse_eviction()
        kafka.describe(chosen.topic)  # a wrong address or password ends it here, before anything is stored
        upgrade(store)
        refuse_unfit_start(kafka, store, bundle.metadata, chosen)
        if decisions:
            create_decisions_topic(kafka, store.name, chosen.topic)
        Deployments(store).deploy_if_new(bundle.metadata, bundle.to_bytes())
        save_mapping(store, "transactions", chosen)
        if decisions is not None:
            set_decisions(store, decisions)
        with ScoringService(kafka, store, start or "earliest", skip_gap) as service:
            if warm:
                from .warm_start import warm_start

                service.settle_start()
                warm_start(kafka, store, warm)
            serve(service, store, listener, stop or threading.Event(), until_drained, on_start)
        return service.heartbeat.total

    def dry_run(
        self,
        model: Bundle | str | PathLike[str] | None = None,
        *,
        mapping: MappingOptions = _AS_STORED,
        start: str | float | None = None,
    ) -> list[Preview]:
        """What `consume` would make of the next records. Nothing is changed."""
        from ..consumer.scoring.dry_run import dry_run
        from ..models import Scorer

        bundle, deployments = self._bundle(model), Deployments(self.store)
        chosen = self._transactions_mapping(bundle, mapping)
        starts = self.kafka.offsets(chosen.topic, parse_start(start) or "earliest") | read_progress(self.store).offsets
        policy = priced(bundle.metadata, set_prices(deployments.history())).policy
        if (deployed := deployments.latest()) and deployed.active.model == bundle.metadata.id:
            policy = deployed.active.policy
        return dry_run(self.kafka, self.store, Scorer(bundle, policy), chosen, starts, _DRY_RUN_RECORDS)

    def monitor(
        self,
        settings: Mapping[str, Any] | None = None,
        *,
        mapping: MappingOptions = _AS_STORED,
        webhook: str | None = None,
        webhook_kinds: Collection[str] = DEFAULT_WEBHOOK_KINDS,
        keep_alerts: int = ALERTS_KEPT,
        skip_gap: bool = False,
        until_drained: bool = False,
        stop: threading.Event | None = None,
        on_start: Callable[[], object] = lambda: None,
        listener: Listener | None = None,
    ) -> None:
        """Join labels to scores, and raise flags. ``settings`` has fields of `MonitorSettings`."""
        from ..consumer.monitoring.service import MonitorService
        from ..consumer.webhook.service import Webhook
        from ..monitor import MonitorSettings

        kafka, store, settings, stop = self.kafka, self.store, settings or {}, stop or threading.Event()
        # Bad settings are refused now, not when a standby takes over.
        if unknown := set(settings) - set(names := MonitorSettings.__struct_fields__):
            raise TauwatchError(f"the monitor has no setting {min(unknown)!r}; there are {', '.join(names)}")
        _checked(settings, MonitorSettings, "the monitor's settings").check_country()
        kinds = (*FLAG_KINDS, "problem")
        if unknown := set(webhook_kinds) - set(kinds):
            raise TauwatchError(f"there is no flag {min(unknown)!r}; choose from {', '.join(kinds)}")
        store.refuse_eviction()
        checkpoint = read_checkpoint(store)
        if checkpoint:  # its buckets set the longest horizon
            MonitorSettings(**{"horizon": checkpoint.horizon, **settings, "bucket_length": checkpoint.bucket_seconds})
        chosen = mapping.applied_to(store, "labels", LABEL_FIELDS, bool(checkpoint and checkpoint.labels_topic_id))
        (kafka.require if mapping.topic else kafka.describe)(chosen.topic)
        LabelDecoder(chosen)  # refuses a mapping that no record could fit
        poster = Webhook(store.impatient(), webhook, tuple(webhook_kinds)) if webhook else None
        upgrade(store)
        save_mapping(store, "labels", chosen)
        with MonitorService(kafka, store, settings, skip_gap, keep_alerts) as service:
            ended = threading.Event()
            if poster:
                threading.Thread(target=poster.run, args=(ended,), daemon=True).start()
            try:
                serve(service, store, listener, stop, until_drained, on_start)
            finally:
                ended.set()
            if poster:
                poster.finish(last_tries=until_drained)

    def status(self) -> Status:
        """What `tauwatch status --json` prints."""
        return read_status(self.store)

    def _bundle(self, model: Bundle | str | PathLike[str] | None) -> Bundle:
        from ..models import Bundle

        if model is None:
            deployments = Deployments(self.store)
            return Bundle.from_bytes(deployments.bundle(deployments.current().active.model))
        return model if isinstance(model, Bundle) else Bundle.load(model)

    def _transactions_mapping(self, bundle: Bundle, options: MappingOptions) -> TopicMapping:
        schemas = [bundle.schema, *(metadata.schema for metadata in Deployments(self.store).models().values())]
        fields = set[str]().union(*map(mappable_fields, schemas))  # a shadow's too
        mapping = options.applied_to(self.store, "transactions", fields, bool(read_progress(self.store).topic_id))
        TransactionDecoder(bundle.schema, mapping, extras=mapping.alert_fields)  # refuses one that no record could fit
        return mapping


def _checked[T](fields: Mapping[str, Any], kind: type[T], what: str) -> T:
    """A value of the wrong type must not be stored, since no service could read it back."""
    try:
        return msgspec.convert(dict(fields), kind)
    except msgspec.ValidationError as error:
        raise TauwatchError(f"{what}: {error}") from None


def parse_start(start: str | float | None) -> Start | None:
    """Where a first start begins: "earliest", "latest", or a time."""
    return start if start is None or start == "earliest" or start == "latest" else parse_time(start)


def serve(
    service: Service,
    store: Store,
    listener: Listener | None,
    stop: threading.Event,
    until_drained: bool = False,
    on_start: Callable[[], object] = lambda: None,
) -> None:
    """Run a service, with its pages on the listener's port."""
    with _serving(listener, store, service.heartbeat):
        on_start()
        run(service, stop, until_drained)


@contextmanager
def _serving(listener: Listener | None, store: Store, heartbeat: Heartbeat) -> Iterator[None]:
    """A monitor serves the dashboard, and a scorer only its metrics and health check."""
    if listener is None:
        yield
        return
    from ..dashboard.web.app import dashboard_app, probes_app

    is_monitor = heartbeat.latest.role == "monitor"
    with listener.serving((dashboard_app if is_monitor else probes_app)(store, heartbeat, listener.token)):
        log.info("The dashboard is at %s/" if is_monitor else "Metrics are at %s/metrics", listener.url)
        yield
