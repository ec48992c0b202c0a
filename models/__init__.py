"""Scoring and training. Training lives in `tauwatch.models.training`, so that a scorer never loads scikit-learn."""

from .bundle import Bundle
from .forest import Forest
from .options import TrainingOptions

__all__ = ["Bundle", "Forest", "TrainingOptions"]
