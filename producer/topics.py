"""Creating a pipeline's topics."""

from ..domain.times import DAY
from ..stream.log import Log, Topic
from ..stream.names import Topics

TRAINING_WINDOW = 60 * DAY


def create_labels_topic(kafka: Log, name: str, horizon: float) -> Topic:
    return kafka.create(Topics(name).labels, 1, horizon + TRAINING_WINDOW)


def create_transactions_topic(kafka: Log, name: str, partitions: int, horizon: float) -> Topic:
    """Kafka's default of 7 days would lose rows before their labels mature."""
    return kafka.create(Topics(name).transactions, partitions, horizon + TRAINING_WINDOW)
