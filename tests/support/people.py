"""Payments by made-up people, under headers that are not English. Some people suffer far more fraud than others."""

import numpy as np
import pandas as pd

from .training import START

PERSONAL = ("Inhaber", "Vorname", "Rufnummer", "Breitengrad")


def made_up_names(random, count):
    syllables = random.choice([a + b for a in "bdfgklmnprstvz" for b in "aeiou"], (count, 4))
    return np.array(["".join(parts).title() for parts in syllables])


def people(rows=4000, cards=300, seed=0):
    """Card 0 has a fifth of the rows. Each first name is shared by 20 cards."""
    random = np.random.default_rng(seed)
    card = np.where(random.random(rows) < 0.2, 0, random.integers(0, cards, rows))
    first = made_up_names(random, cards // 20)[card % (cards // 20)]
    channel = random.choice(["web", "laden", "automat"], rows)
    frauds = random.random(rows) < 0.02 + 0.3 * (card % 15 == 0) + 0.1 * (channel == "web")
    return pd.DataFrame(
        {
            "event_time": np.sort(START + random.integers(0, 120 * 86400, rows)),
            "card_id": [f"4929{number:012}" for number in card],
            "amount": np.exp(random.normal(3 + 0.5 * frauds)).round(2),
            "Entfernung": np.exp(random.normal(2 + 0.5 * frauds)).round(1),
            "Kanal": channel,
            "Inhaber": [f"{a} {b}" for a, b in zip(first, made_up_names(random, cards)[card], strict=True)],
            "Vorname": first,
            "Rufnummer": random.integers(2_000_000, 9_000_000, cards)[card],
            "Breitengrad": random.uniform(47, 55, cards).round(4)[card],
            "is_fraud": frauds.astype(int),
        }
    )
