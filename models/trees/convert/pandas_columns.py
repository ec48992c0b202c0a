"""Which columns LightGBM's lists of pandas categories belong to. Its file gives their order, and no more."""

import numpy as np

from .trees import cannot_reproduce


def place_categories(
    sizes: list[int], infos: list[str], declared: set[int], names: tuple[str, ...], arrays: dict[str, np.ndarray]
) -> list[int]:
    """The column of each list, where one placement fits what the model saw in training better than all others.

    The categorical features are not enough to go by: an ordered category is a numeric feature that has a list, and a
    column of integer codes is a categorical one that has none.
    """
    if not sizes:
        return []
    fit = np.empty((len(sizes), len(infos)))
    for column, info in enumerate(infos):
        fit[:, column] = _fit(np.array(sizes), info, arrays["threshold"][arrays["feature"] == column])
        fit[:, column] += (len(sizes) + 1) * (column in declared)
    best = _best_before(fit) + fit + _best_before(fit[::-1, ::-1])[::-1, ::-1]
    if best.max() == -np.inf:
        raise ValueError("its pandas categories fit none of its features")
    candidates = [np.flatnonzero(row == best.max()).tolist() for row in best]
    for columns in candidates:
        if len(columns) > 1 and np.isin(columns, arrays["feature"]).any():
            cannot_reproduce(
                "LightGBM",
                f"it does not say which of {', '.join(names[column] for column in columns)} was a pandas category. "
                "Fit it with every categorical column as an unordered pandas category, or with every one as codes",
            )
    return [columns[0] for columns in candidates]


def _fit(sizes: np.ndarray, info: str, thresholds: np.ndarray) -> np.ndarray:
    """For each size of list: 1 if a column's values end at its last code, 0 if they could be its codes, or -inf."""
    if info == "none":
        return np.zeros(len(sizes))
    values = np.array(info.strip("[]").split(":"), np.float64)
    if info.startswith("["):
        # A threshold between two whole numbers is their mean.
        doubled = 2 * thresholds[np.abs(thresholds) < 1e100]
        if values.min() < 0 or (values % 1).any() or not np.allclose(doubled, doubled.round()):
            return np.full(len(sizes), -np.inf)
    return np.where(values.max() < sizes, values.max() == sizes - 1, -np.inf)


def _best_before(fit: np.ndarray) -> np.ndarray:
    """For each list and column, the best total fit of the earlier lists in earlier columns."""
    best = np.zeros_like(fit)
    for index in range(1, len(fit)):
        best[index] = np.append(-np.inf, np.maximum.accumulate(best[index - 1] + fit[index - 1])[:-1])
    return best
