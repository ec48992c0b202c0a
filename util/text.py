"""Numbers and lists as text for a person."""

import math
from collections.abc import Sequence

import numpy as np

from ..domain import Costs


def rounded(value: float, digits: int = 2) -> str:
    """An estimate, with no more digits than it deserves."""
    if not value:
        return "0"
    places = min(digits - 1 - math.floor(math.log10(abs(value))), 2)
    return f"{round(value, places):,.{max(places, 0) if round(value, places) % 1 else 0}f}"


def listed(names: Sequence[str], most: int = 5) -> str:
    names = [*names[:most], f"{len(names) - most} more"] if len(names) > most + 1 else names
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def share(value: float) -> str:
    """A percentage, with two digits where it is small.

    >>> [share(value) for value in (0.25, 0.025, 0.0025, 0)]
    ['25%', '2.5%', '0.25%', '0%']
    """
    return f"{value:.{0 if value >= 0.1 or not value else 1 if value >= 0.01 else 2}%}"


def threshold_text(value: float) -> str:
    """Three digits, or one more where that is all of a threshold that was set by hand. It serves for scores too.

    Whole digits are all kept, and leading nines do not count.

    >>> [threshold_text(value) for value in (0.05, 0.0799137, 0.1234, 0.99991234, 12345.67, 0.00001234567)]
    ['0.05', '0.0799', '0.1234', '0.999912', '12346', '0.0000123']
    """
    size = abs(value)
    digits = max(3, len(f"{size:.0f}")) + (min(int(-math.log10(1 - size)) - 1, 12) if 0.99 < size < 1 else 0)
    exact = float(f"{value:.{digits + 1}g}") == value
    return np.format_float_positional(value, digits + exact, fractional=False, trim="-")


def costs_text(costs: Costs) -> str:
    return f"a miss costs {'its amount' if costs.by_amount else format(costs.fn, 'g')}, a false alert {costs.fp:g}"
