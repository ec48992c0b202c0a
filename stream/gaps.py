"""Checking that a topic still holds the records that come next."""

import logging

from .log import Log, OffsetGap, Offsets

log = logging.getLogger(__name__)


def places_to_change(kafka: Log, topic: str, topic_id: str, offsets: Offsets, skip_gap: bool) -> tuple[str, Offsets]:
    """The id to store, and where to start in each partition whose stored offset is missing or of no use.

    Raises `OffsetGap` if records were lost, unless ``skip_gap``.
    """
    found = kafka.require(topic)
    firsts, ends = kafka.offsets(topic, "earliest", found), kafka.offsets(topic, "latest", found)
    gaps: list[str] = []
    if topic_id and not found.has_id(topic_id):
        gaps.append("it was deleted and made again")
        topic_id, offsets = found.id, {}
    places = {partition: first for partition, first in firsts.items() if partition not in offsets}
    for partition, offset in sorted(offsets.items()):
        if offset < firsts[partition]:
            gaps.append(f"offsets {offset} to {firsts[partition] - 1} of partition {partition} were deleted unread")
            places[partition] = firsts[partition]
        elif offset > ends[partition]:
            gaps.append(f"partition {partition} was cut back from offset {offset} to {ends[partition]}")
            places[partition] = ends[partition]
    if gaps and not skip_gap:
        raise OffsetGap(
            f"there is a gap in topic {topic}: {'; '.join(gaps)}. "
            "To go on with the records that Kafka still has, run this command once with --skip-gap"
        )
    if gaps:
        log.warning("Going on past a gap in topic %s: %s", topic, "; ".join(gaps))
    return topic_id or found.id, places
