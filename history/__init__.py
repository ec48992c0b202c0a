"""What each card and merchant did before. Events and chargebacks go in, and each event's history comes out.

Read `state` first: its `History` is the one implementation, for files, topics and Python alike. `cards` keeps a card's
own record, and `known_frauds` counts the chargebacks that had come by a day. `events` and `columns` name what goes in
and what comes out, and load no compiler. Nothing here does I/O.
"""
