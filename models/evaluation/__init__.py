"""Measuring models: labelled scores go in, and the figures of `tauwatch train` and `tauwatch evaluate` come out.

Read `metrics` first. `baselines` lists the models that the forest is compared with, and `learners` sets it
against boosting.
"""
