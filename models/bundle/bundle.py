"""A trained model with all that is needed to run it."""

import hashlib
import math
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...domain import ModelMetadata, Policy, Reason, Schema, TauwatchError, Transactions, ValidationSample
from ...domain.calendar import zone
from ...util.files import replacing
from ..features.adopted import make_encoder
from ..features.encoder import FeatureEncoder
from ..model import MODEL_KINDS, Model
from .format import Array, Contents, check_size, pack, unpack
from .training_rows import TrainingRowFilter

if TYPE_CHECKING:
    from ...datasets.table import Table


class Explanation(NamedTuple):
    """A row's contributions and the base rate add up to its score."""

    features: tuple[str, ...]
    contributions: NDArray[np.float64]
    base_rate: float


@dataclass(frozen=True, eq=False, repr=False)
class Bundle:
    metadata: ModelMetadata
    features: FeatureEncoder
    model: Model
    training_rows: TrainingRowFilter = field(default_factory=TrainingRowFilter)
    provenance: dict[str, Any] = field(default_factory=dict)
    """How it was made."""

    def __post_init__(self) -> None:
        if self.model.n_features != self.features.width:
            raise TauwatchError(
                f"the model takes {self.model.n_features} inputs, and the features make {self.features.width}"
            )

    def __repr__(self) -> str:
        return f"<Bundle {self.metadata.id}: {self.metadata.description}>"

    @property
    def schema(self) -> Schema:
        return self.metadata.schema

    @property
    def policy(self) -> Policy:
        return self.metadata.policy

    @property
    def is_adopted(self) -> bool:
        return bool(self.provenance.get("adopted"))

    def score(self, transactions: Transactions) -> NDArray[np.float64]:
        return self.model.score(self.features.matrix(transactions))

    def explain(self, transactions: Transactions) -> Explanation:
        contributions = self._contributions(self.features.matrix(transactions))
        return Explanation(self.features.names, contributions, self.model.base_rate)

    def reasons(self, transactions: Transactions, top: int = 3) -> list[list[Reason]]:
        """For each transaction, the features that raised its score most."""
        features = self.features
        inputs = features.matrix(transactions)
        contributions = self._contributions(inputs)
        order = np.argsort(-contributions, axis=1)[:, :top]
        largest = np.take_along_axis(contributions, order, axis=1)
        rows = zip(order.tolist(), largest.tolist(), strict=True)
        ranked = [[pair for pair in zip(*row, strict=True) if pair[1] > 0] for row in rows]
        return features.reasons(transactions, inputs, ranked)

    def _contributions(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        return self.features.by_feature(self.model.contributions(inputs))

    def unseen_categories(self, transactions: Transactions) -> int:
        """How many text values training never met, or met on only a few cards. Each scores as a rare one does."""
        return self.features.unseen(transactions)

    def unseen_missing(self, transactions: Transactions) -> int:
        """How many values are missing in features that had none missing in training."""
        return self.features.unseen_missing(transactions)

    def feature_bins(self, transactions: Transactions) -> NDArray[np.uint8]:
        """Each of ``Schema.inputs`` as a training quantile or a category's rank, for drift."""
        return self.features.bins(transactions)

    def seen_rows(self, table: Table) -> NDArray[np.bool_]:
        """Which rows were training or validation rows."""
        return self.training_rows.find(table)

    def to_bytes(self) -> bytes:
        encoding, model = self.features.encoding, self.model
        return pack(Contents(self.metadata, encoding, _plain(model), self.training_rows, self.provenance, model.kind))

    @classmethod
    def from_bytes(cls, data: bytes) -> Bundle:
        contents = unpack(data)
        if contents.kind not in MODEL_KINDS:
            raise TauwatchError(f"this tauwatch has no model of kind {contents.kind!r}: upgrade it")
        try:
            _check(contents.metadata)
            model = MODEL_KINDS[contents.kind]({name: array.values() for name, array in contents.model.items()})
            features = make_encoder(contents.metadata.schema, contents.encoding)
            return cls(contents.metadata, features, model, contents.training_rows, contents.provenance)
        except (ValueError, TauwatchError) as error:
            raise TauwatchError(f"the bundle is damaged: {error}") from None

    def save(self, path: str | PathLike[str]) -> None:
        with replacing(Path(path)) as partial:
            partial.write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Bundle:
        path = Path(path)
        try:
            check_size(path.stat().st_size)
            return cls.from_bytes(path.read_bytes())
        except TauwatchError as error:
            raise TauwatchError(f"{path}: {error}") from None


def make_metadata(
    features: FeatureEncoder, model: Model, policy: Policy, reference: ValidationSample, description: str
) -> ModelMetadata:
    """The id is a hash of all that bears on alerts, so the same training gives the same id."""
    content = msgspec.msgpack.encode((features.schema, features.encoding, _plain(model), policy, reference))
    return ModelMetadata(hashlib.sha256(content).hexdigest()[:12], features.schema, policy, reference, description)


def _plain(model: Model) -> dict[str, Array]:
    return {name: Array.of(array) for name, array in model.arrays().items()}


def _check(metadata: ModelMetadata) -> None:
    zone(metadata.schema.timezone)
    if not all(0 < value < math.inf for value in (metadata.schema.horizon, metadata.schema.time_unit)):
        raise ValueError("its horizon or time unit is not a positive number")
