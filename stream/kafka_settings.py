"""Where Kafka is, which client to use, and the settings that both clients share."""

import os
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from ..domain import TauwatchError
from .log import Log

SESSION_MS = 10_000
"""How long a dead scorer keeps its partitions."""
DELIVERY_SECONDS = 300
"""How long a writer waits for Kafka to come back."""

_ENVIRONMENT = "TAUWATCH_KAFKA_"
_FROM_ENVIRONMENT = tuple(_ENVIRONMENT + family for family in ("SECURITY_", "SASL_", "SSL_"))
# Exactly-once rests on these.
_FIXED = {
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.idempotence",
    "group.id",
    "group.protocol",
    "isolation.level",
    "partition.assignment.strategy",
}


@dataclass(frozen=True)
class KafkaSettings:
    servers: str
    client: str | None = None
    properties: dict[str, str] = field(default_factory=dict, repr=False)

    def connect(self) -> Log:
        if not all(
            re.fullmatch(r"\s*([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?\s*", server) for server in self.servers.split(",")
        ):
            raise TauwatchError("Kafka's address should read HOST:PORT, with commas between several")
        has_confluent = find_spec("confluent_kafka") is not None
        if self.client == "confluent" and not has_confluent:
            raise TauwatchError("confluent-kafka is not installed: install tauwatch with its `confluent` extra")
        if has_confluent and self.client != "kafka-python":
            from .confluent_log import ConfluentLog

            return ConfluentLog(self)
        from .kafka_python_log import KafkaPythonLog

        return KafkaPythonLog(self)


def read_properties(path: Path | None) -> dict[str, str]:
    """``name=value`` lines by librdkafka's names. Security settings in the environment win over the file."""
    properties: dict[str, str] = {}
    lines = path.read_text("utf-8-sig", errors="replace").splitlines() if path else []
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        name, equals, value = map(str.strip, line.partition("="))
        if not equals:
            raise TauwatchError(f"{path}, line {number}: expected name=value")
        if name in _FIXED:
            raise TauwatchError(f"{path}, line {number}: tauwatch sets {name} itself, to lose and repeat nothing")
        properties[name] = value
    for name, value in os.environ.items():
        if name.startswith(_FROM_ENVIRONMENT):
            properties[name.removeprefix(_ENVIRONMENT).lower().replace("_", ".")] = value
    return properties
