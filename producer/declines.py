"""Whether a replay must learn from the pipeline which payments it has declined."""

import logging
import math

from ..domain import Clock, TauwatchError
from ..stream.redis.client import Store
from ..stream.redis.deployments import Deployments
from ..stream.redis.offsets import read_counts
from ..stream.redis.workers import live_workers

log = logging.getLogger(__name__)

_SCORER_SECONDS = 15.0
_OUTAGE_SECONDS = 10.0


class Declines:
    """A replay that was not told to wait for the pipeline goes on without Redis, and without any scorer."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store.impatient(), clock
        self._since = math.inf
        self._ask_at = -math.inf
        self._has_seen_a_scorer = self._has_given_up = False

    def are_made(self) -> bool:
        """Once true it stays so, since the chargebacks of declined payments fall due for weeks."""
        if self._since == math.inf and self._clock.time() >= self._ask_at:
            try:
                deployment = Deployments(self._store).latest()
                is_set = deployment is not None and deployment.active.policy.decline_above is not None
                if is_set or read_counts(self._store)["declined"]:
                    log.info("The pipeline declines payments, so the replay keeps pace with `tauwatch consume`")
                    self._since = self._clock.time()
            except TauwatchError:
                self._ask_at = self._clock.time() + _OUTAGE_SECONDS
        return self._since < math.inf

    def are_worth_waiting_for(self) -> bool:
        if not self.are_made():
            return False
        if not self._has_seen_a_scorer:
            self._has_seen_a_scorer = any(worker.role == "scorer" for worker in live_workers(self._store))
        if self._has_seen_a_scorer or self._clock.time() - self._since < _SCORER_SECONDS:
            return True
        if not self._has_given_up:
            self._has_given_up = True
            log.warning("No scorer is running, so the replay goes on, with chargebacks even for what will be declined")
        return False
