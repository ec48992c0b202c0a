"""Models: a labelled table goes in and a `Bundle` comes out; then transactions go in and decisions come out.

Read `scorer` first. A `Scorer` runs a bundle's three parts in turn: `features` encodes the transactions, a `Model`
(of `trees`, or a `score_column`) scores them, and the policy gives each an action. `training` and `adoption` make
bundles, with `thresholds` choosing the policy, and `evaluation` compares them with other models.

`train` is in `tauwatch.models.training`, so that scoring never loads scikit-learn.
"""

from .bundle.bundle import Bundle
from .options import TrainingOptions
from .scorer import Scorer
from .trees.boosted import BoostedTrees
from .trees.forest import Forest

__all__ = ["BoostedTrees", "Bundle", "Forest", "Scorer", "TrainingOptions"]
