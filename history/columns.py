"""The columns of a transaction's history. None counts the transaction itself."""

import numpy as np

from ..domain.times import DAY, HOUR

TIME_SCALES = np.array([HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY])
"""An earlier transaction weighs exp(-age / scale)."""
SCALES = len(TIME_SCALES)
A_DAY, A_MONTH = 2, 4
IDLE = 90 * DAY
"""A card that has not been used for this long is forgotten."""
LARGEST_AMOUNT = 1e15
"""So that no sum overflows. A refund counts by its size, and a missing amount as 0."""
WINDOWS = (9, 14, 37)
"""In days: the transactions among which known frauds are counted."""

# The first of the columns for each time scale.
COUNT, SPENT, LARGEST = 0, SCALES, 2 * SCALES
(
    GAP,  # seconds since the card's last transaction, or `IDLE`
    GAP_BEFORE,
    LAST_AMOUNT,
    AMOUNT_BEFORE,
    LOG_MEAN,  # of log(1 + amount), over about a month
    LOG_SPREAD,
    CATEGORY_SHARE,
    HOUR_FIT,  # from -1 to 1: the mean cosine between this time of day and the card's others
    DAYS_KNOWN,
    TRANSACTIONS,  # all since the card was new
    CARD_FRAUDS,  # in the longest window
    CARD_FRAUD_AGE,  # days since the newest of them
    MERCHANT_FIRST_AGE,
    MERCHANT_LAST_AGE,
    MERCHANT_FRAUDS,  # the first of the columns for each window
) = range(3 * SCALES, 3 * SCALES + 15)
MERCHANT_RATE = MERCHANT_FRAUDS + len(WINDOWS)
WIDTH = MERCHANT_RATE + len(WINDOWS)

NEVER = 2.0 * WINDOWS[-1]
"""The age of a fraud where none is known."""

BLANK = np.zeros(WIDTH, np.float32)
"""The history of a new card at a merchant with no known fraud."""
BLANK[[GAP, GAP_BEFORE]], BLANK[[CARD_FRAUD_AGE, MERCHANT_FIRST_AGE, MERCHANT_LAST_AGE]] = IDLE, NEVER
