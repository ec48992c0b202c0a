"""A producer that keeps its records through an outage of any length."""

import time
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence

from ...domain import ServerUnavailable, TauwatchError
from ...util.retry import poll_until
from .base import REQUEST_SECONDS, Outgoing, Producer
from .errors import KafkaUnavailable, RecordsDropped
from .timeouts import close_quietly

Record = tuple[int, bytes | None, bytes | None]

FLUSH_SECONDS = 3 * REQUEST_SECONDS


class RetryingProducer(Producer):
    """It keeps its client: only that one can send a record again without the broker's storing it twice."""

    def __init__(self, servers: str) -> None:
        self._servers = servers
        self._backlog: deque[tuple[str, Sequence[Record]]] = deque()

    @abstractmethod
    def _offer(self, topic: str, records: Sequence[Record]) -> int:
        """Hand records to the client, and say how many of the first it took."""

    @abstractmethod
    def _drained(self) -> bool:
        """Wait a moment, and say whether the client has finished with every record that it took."""

    @abstractmethod
    def _failure(self) -> TauwatchError | None:
        """Why the client has given up on a record, if it has."""

    @abstractmethod
    def _close(self) -> None: ...

    def send(self, topic: str, records: Outgoing) -> None:
        if listed := list(records):
            self._backlog.append((topic, listed))
            self._hand_over()

    def flush(self, seconds: float | None = None) -> None:
        seconds = seconds or FLUSH_SECONDS
        if not poll_until(self._is_flushed, seconds):
            raise KafkaUnavailable(self._servers, f"it has not taken the records in {seconds:.0f} seconds")

    def close(self) -> None:
        close_quietly(self._close)

    def _is_flushed(self) -> bool:
        drained = self._drained()
        failure = self._failure()
        if isinstance(failure, ServerUnavailable):  # waiting would not bring the record back
            raise RecordsDropped(failure)
        if failure:
            raise failure
        if drained and not self._backlog:
            return True
        if not self._hand_over():
            time.sleep(0.01)  # the client has no room yet
        return False

    def _hand_over(self) -> bool:
        while self._backlog:
            topic, records = self._backlog[0]
            if rest := records[self._offer(topic, records) :]:
                self._backlog[0] = topic, rest
                return False
            self._backlog.popleft()
        return True
