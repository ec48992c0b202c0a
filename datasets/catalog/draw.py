"""What the presets for synthetic tables draw their columns with."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..io.arrow import from_numpy, pc, text, texts


class Draw(NamedTuple):
    """What is settled about a run of rows before their columns are drawn."""

    random: np.random.Generator
    seconds: NDArray[np.float64]
    """Since the start of the data, in order."""
    frauds: NDArray[np.bool_]
    first_row: int
    per_day: float
    frauds_per_day: float
    seed: int

    def normal(self, fraud_shift: float | NDArray[np.float64] = 0.0) -> NDArray[np.float64]:
        return self.random.standard_normal(len(self.frauds)) + self.frauds * fraud_shift

    def choose(self, legitimate: tuple[float, ...], fraud: tuple[float, ...]) -> NDArray[np.int64]:
        """A number for each row, by the odds of its kind."""
        chance = self.random.random(len(self.frauds))
        usual, fraudulent = (np.searchsorted(np.cumsum(odds) / sum(odds), chance) for odds in (legitimate, fraud))
        return np.where(self.frauds, fraudulent, usual)

    def pick(self, names: tuple[str, ...], legitimate: tuple[float, ...], fraud: tuple[float, ...]) -> pa.Array:
        return texts(names).take(from_numpy(self.choose(legitimate, fraud)))


Columns = dict[str, pa.Array | NDArray[np.generic]]


def numbered(prefix: str, numbers: NDArray[np.int64]) -> pa.Array:
    return pc.binary_join_element_wise(text(prefix), from_numpy(numbers).cast(pa.string()), text(""))
