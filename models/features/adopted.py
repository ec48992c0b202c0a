"""The inputs of a model that was fitted elsewhere: its own columns in its own order, with categories as codes."""

from typing import override

import numpy as np
from numpy.typing import NDArray

from ...domain import Schema, Transactions
from .encoder import Encoding, FeatureEncoder, category_places


class AdoptedEncoder(FeatureEncoder):
    """A category's code is its place in the encoding. One that is unseen is missing, as it is to the libraries."""

    def __init__(self, schema: Schema, encoding: Encoding) -> None:
        super().__init__(schema, encoding)
        self.width = self.own_width = len(self.names)
        if sorted(encoding.input_places) != list(range(len(schema.inputs))) or self.names != schema.inputs:
            raise ValueError("the encoding does not fit the schema")
        self._places = np.array(encoding.input_places, np.intp)
        self._is_in_order = not schema.categorical and (np.diff(self._places) > 0).all()

    @override
    def matrix(self, transactions: Transactions) -> NDArray[np.floating]:
        numbers = transactions.numbers
        if self._is_in_order:
            return numbers
        inputs, numeric = np.empty((len(numbers), self.width), numbers.dtype), numbers.shape[1]
        inputs[:, self._places[:numeric]] = numbers
        for place, column, ranks in zip(self._places[numeric:], transactions.categories, self._ranks, strict=True):
            codes = category_places(column, ranks, len(ranks))
            inputs[:, place] = np.where(codes < len(ranks), codes, np.nan)
        return inputs

    @override
    def by_feature(self, by_input: NDArray[np.float64]) -> NDArray[np.float64]:
        return by_input[:, self._places]


def make_encoder(schema: Schema, encoding: Encoding) -> FeatureEncoder:
    return (AdoptedEncoder if encoding.input_places else FeatureEncoder)(schema, encoding)
