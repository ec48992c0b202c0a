"""Keeps the histograms of the stored transactions up to date, and counts them into windows."""

from ...domain import DeployedModel, Deployment
from ...util.chain_ladder import Arrivals
from ..join.columns import Columns
from ..join.label_join import LabelJoin
from ..join.reorder_buffer import Sources
from ..settings import MonitorSettings
from .grid import candidate_thresholds
from .histograms import BinCounts, Binning, by_quarter_hour, by_risk, by_shadow_alert
from .window import Window, count_window


def risk_key(deployed: DeployedModel) -> object:
    """All that the risk bins depend on."""
    policy = deployed.policy
    pricing = (policy.costs.fp, policy.calibration) if policy.weighs_amounts else None
    return deployed.model, pricing, candidate_thresholds(policy).tolist()


class Aggregator:
    def __init__(self, settings: MonitorSettings, join: LabelJoin, sources: Sources) -> None:
        self._settings, self._join, self._sources = settings, join, sources
        self.by: dict[str, BinCounts] = {}
        """The counts by "risk" under the active model, by "calendar" time, and by the "shadow" model's decision."""
        self._risk_key: object = None
        self._shadow_key: tuple[str, str] | None = None
        if settings.keep_totals:
            self._recount("calendar", by_quarter_hour(settings.bucket_seconds))

    def use(self, deployment: Deployment) -> None:
        model, policy = deployment.active.model, deployment.active.policy
        self._policy = policy
        # Counting the rows again takes time, and most moves of the threshold leave the bins as they are.
        if (key := risk_key(deployment.active)) != self._risk_key:
            self._recount("risk", by_risk(self._sources, model, policy))
        shadow_key = (model, deployment.shadow.model) if deployment.shadow else None
        if shadow_key is None:
            self.by.pop("shadow", None)
        elif shadow_key != self._shadow_key:
            self._recount("shadow", by_shadow_alert(self._sources, *shadow_key))
        self._risk_key, self._shadow_key = key, shadow_key

    def add(self, rows: Columns) -> None:
        """Count rows that the store has just taken."""
        for counts in self.by.values():
            counts.add(rows)

    def forget_before(self, first: int) -> None:
        """Call it just before the store forgets them."""
        for counts in self.by.values():
            counts.forget_before(first)

    def window(self, end: int, arrivals: Arrivals) -> Window | None:
        """The active model's stored traffic before a bucket."""
        counts, join, seconds = self.by["risk"], self._join, self._settings.bucket_seconds
        if not len(traffic := counts.traffic(0, end)):
            return None
        first, complete = int(traffic[0]), join.watermark.complete
        transactions = counts.transactions(first, int(traffic[-1]) + 1)
        return count_window(first, transactions, join.store.labelled, self._policy, arrivals.shares, complete, seconds)

    def _recount(self, name: str, binning: Binning) -> None:
        self.by[name] = BinCounts(name, binning, self._join.store, self._settings)
