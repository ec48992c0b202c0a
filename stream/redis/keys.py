"""The name of every Redis key of a pipeline."""

from ..names import checked_name


class Keys:
    """The braces are a hash tag, which keeps a pipeline in one slot of a Redis cluster.

    Where a key differs from its attribute, it is the name that existing pipelines have stored.
    """

    def __init__(self, name: str) -> None:
        prefix = f"{{{checked_name(name)}}}:"
        self.format = prefix + "format"  # string: the version of this layout
        self.deployments = prefix + "deployments"  # list: every revision of the model and policy, oldest first
        self.bundles = prefix + "bundles"  # hash: model id to bundle
        self.models = prefix + "cards"  # hash: model id to its metadata
        self.inputs = prefix + "feeds"  # hash: each topic's mapping, and other settings of the inputs
        self.mapping_history = prefix + "mappings"  # list: from which offsets on each mapping of fields was used
        self.progress = prefix + "progress"  # hash: the topic's id, and each partition's next offset and time
        self.counts = prefix + "counts"  # hash: running totals
        self.ledger = prefix + "ledger"  # stream: one block for each scored batch, until the monitor seals it
        self.outbox = prefix + "outbox"  # stream: each commit's decisions, until Kafka has acknowledged them
        self.segments = prefix + "segments"  # hash: older scored transactions, packed, in pieces
        self.history = prefix + "history"  # stream: what each batch adds to the history of cards and merchants
        self.history_state = prefix + "history_state"  # hash: that history up to an entry of the stream, in pieces
        self.dead = prefix + "dead"  # stream: the newest records that could not be scored, with the causes
        self.dead_offsets = prefix + "dead_offsets"  # stream: the packed offsets of all such records
        self.labels = prefix + "labels"  # stream: every label that the monitor has read, packed
        self.alerts = prefix + "alerts"  # stream
        self.alerted = prefix + "alerted"  # sorted set: alerted ids by event time, over the horizon
        self.declined = prefix + "declined"  # sorted set: those of them that were declined
        self.entries = prefix + "entries"  # hash: alerted id to its entry in the alerts stream, and its verdict
        self.waiting = prefix + "waiting"  # sorted set: ids that reviewers have yet to settle, by expected loss
        self.verdicts = prefix + "verdicts"  # stream
        self.flags = prefix + "flags"  # stream
        self.acknowledged = prefix + "acknowledged"  # set: ids of flags that a person has acknowledged
        self.monitor = prefix + "monitor"  # hash: the monitor's lease, state and snapshot
        self.webhook = prefix + "webhook"  # hash: which monitor posts, and what it has delivered
        self.workers = prefix + "workers"  # hash: the heartbeat of each scorer and monitor

    def all(self) -> list[str]:
        return list(vars(self).values())
