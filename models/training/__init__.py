"""Training: a labelled table goes in; a bundle and a report on its test rows come out.

Read `trainer` first. It has `data` split and encode the rows, `engines` fit the trees, and `thresholds` choose the
policy.
"""

from .trainer import train

__all__ = ["train"]
