"""History in a stream. Every scorer holds all of it, and Redis has a log of what each has added.

`replica` is one scorer's copy. `time_order` holds records back until their history is whole, and `day_gate` tells it
when a day is. `chargebacks` reads the labels, and `sole_reader` serves a topic that is not keyed by card.
"""
