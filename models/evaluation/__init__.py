"""Comparisons of models, costs and splits, for `tauwatch evaluate`."""
