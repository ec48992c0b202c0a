"""What happens to a pipeline's topics and models in months of operation."""

import subprocess
from dataclasses import replace
from itertools import compress

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from tauwatch.domain.times import DAY

from .cards import quick_bundle
from .pipeline import chargeback, wait_for


def renamed(records, old, new):
    return [{new if name == old else name: value for name, value in record.items()} for record in records]


def chargebacks(cards, rows=slice(None), **options):
    return [chargeback(record, **options) for record in compress(cards.records[rows], cards.table.frauds[rows])]


def mature(pipeline, records):
    pipeline.label({"complete_through": records[-1]["event_time"] + 40 * DAY})


def true_cost(cards, rows):
    alerts, frauds = cards.alerts[:rows], cards.table.frauds[:rows]
    return 20 * int((frauds & ~alerts).sum()) + int((~frauds & alerts).sum())


def expire(pipeline, topic, share=1.0):
    """As retention does: the oldest share of each partition."""
    client = AdminClient({"bootstrap.servers": pipeline.env["TAUWATCH_KAFKA"]})
    firsts = {partition: int(share * end) for partition, end in pipeline.kafka.offsets(topic, "latest").items()}
    for answer in client.delete_records([TopicPartition(topic, *first) for first in firsts.items()]).values():
        answer.result()
    wait_for(lambda: pipeline.kafka.offsets(topic, "earliest") == firsts)


def variant(cards, **schema):
    """A model for the cards with another schema, and maybe a column more."""
    columns = cards.table.columns.append_column("extra", pa.array(cards.scores))
    return quick_bundle(
        replace(cards.table, columns=columns, schema=msgspec.structs.replace(cards.table.schema, **schema))
    )


def model_with_extra(cards, folder):
    path = folder / "extra.tauwatch"
    variant(cards, numeric=(*cards.table.schema.numeric, "extra")).save(path)
    return path


def exported(pipeline, folder, *options):
    pipeline.run("export", "--out", folder / "out.parquet", *options)
    return pq.read_table(folder / "out.parquet").to_pydict()


def redis_cli(url, *arguments):
    return subprocess.run(["redis-cli", "-e", "-u", url, *map(str, arguments)], check=True, capture_output=True).stdout
