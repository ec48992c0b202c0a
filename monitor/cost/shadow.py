"""The shadow model against the active one, on the same transactions and labels.

Only the transactions on which they disagree make a difference. Each such group gets a fraud rate of its own, so it
does not matter that verdicts exist only for the active model's alerts and chargebacks must speak for the rest.
"""

import math

import numpy as np

from ...domain.reports import ShadowComparison
from ...util.text import rounded
from ..aggregates.histograms import PASSED, SIDES, Histogram, alerted
from ..rates.validation import Validation
from ..stats.gamma_interval import Z_90
from ..wording import Wording
from .counters import FRAUD_KINDS, Counters
from .due import Maturity, counters, due_by_own_labels
from .prices import Prices

# A group needs enough matured transactions to hold this many frauds at the break-even rate.
_ENOUGH = 2
_ALERTED = 1


def compare(
    model: str, histogram: Histogram, maturity: Maturity, validation: Validation, prices: Prices, wording: Wording
) -> ShadowComparison:
    """From a histogram whose bin is the shadow's decision."""
    costs, even = prices.costs, prices.costs.break_even
    # Of the transactions that only one model alerts on, expect neither to be right.
    declined = validation.declined_rate
    priors = np.array([[validation.fraud_rates[PASSED], even, declined], [even, 0.5, declined]])
    groups = np.empty((2, 2, len(Counters._fields)))  # by the shadow's decision, then the active model's
    for side in (PASSED, _ALERTED):
        alone = histogram.map(lambda counts, side=side: counts * (np.minimum(np.arange(SIDES), _ALERTED) == side))
        groups[:, side] = counters(alone, maturity, due_by_own_labels(alone, maturity, priors)).sum(axis=1).T
    only_active, only_shadow = Counters(*groups[PASSED, _ALERTED]), Counters(*groups[_ALERTED, PASSED])
    caught_amount = float(alerted(histogram.amounts[FRAUD_KINDS].sum(axis=(0, 1)))[PASSED])
    disputed = only_active.transactions + only_shadow.transactions

    agreed = groups[PASSED, PASSED] + groups[_ALERTED, _ALERTED]
    as_shadow = agreed + _passed(only_active, caught_amount).table() + _alerted(only_shadow).table()
    active, shadow = prices.performance(groups.sum(axis=(0, 1))), prices.performance(as_shadow)

    gain = prices.miss + costs.fp  # of each fraud still to come on which they disagree
    due = only_active.caught_due + only_shadow.missed_due
    unseen = prices.miss_dispersion / prices.miss * due + only_active.false_error**2
    unseen += only_shadow.missed_error**2
    # The question is which will cost less from now on, so the frauds already seen are a sample too.
    frauds = only_active.caught + only_shadow.missed
    typical = (caught_amount + only_shadow.missed_amount) / max(frauds, 1) if costs.by_amount else costs.fn
    sampled = prices.miss_dispersion / prices.miss * frauds * (typical + costs.fp) ** 2
    spread = Z_90 * math.sqrt(gain**2 * unseen + sampled + costs.fp**2 * disputed)
    saving = active.cost.estimate - shadow.cost.estimate

    informed = prices.labelled and all(
        group.maturity >= min(_ENOUGH / even, group.transactions / 2) for group in (only_active, only_shadow)
    )
    figures = f"{wording.money(abs(saving))} over {active.transactions:,} transactions"
    low, high = saving - spread, saving + spread
    if not disputed:
        message = f"{model} has decided exactly as the active model on {active.transactions:,} transactions."
    elif not informed:
        message = f"Too few labels to compare {model} with the active model yet: keep it in shadow."
    elif low > 0:
        message = f"Promote {model}: it would have saved {figures} ({rounded(low)} to {rounded(high)})."
    elif high < 0:
        message = f"Do not promote {model}: it would have lost {figures} ({rounded(-high)} to {rounded(-low)})."
    else:
        message = (
            f"Keep {model} in shadow: its saving over {active.transactions:,} transactions could be anything from "
            f"{rounded(low)} to {rounded(high)}."
        )
    return ShadowComparison(
        model=model, active=active, shadow=shadow, saving=saving, saving_low=low, saving_high=high, message=message
    )


def _passed(alerted: Counters, fraud_amount: float) -> Counters:
    """The counters of alerted transactions, had they passed."""
    return Counters(
        transactions=alerted.transactions,
        maturity=alerted.maturity,
        missed=alerted.caught,
        missed_amount=fraud_amount,
        missed_due=alerted.caught_due,
        missed_error=alerted.false_error,
    )


def _alerted(passed: Counters) -> Counters:
    """The counters of passed transactions, had they raised alerts."""
    false = max(passed.transactions - passed.missed - passed.missed_due, 0)
    settled = math.floor(false * (passed.maturity / max(passed.transactions, 1)))
    return Counters(
        transactions=passed.transactions,
        alerts=passed.transactions,
        maturity=passed.maturity,
        caught=passed.missed,
        caught_due=passed.missed_due,
        false_alerts=settled,
        false_due=false - settled,
        false_error=passed.missed_error,
    )
