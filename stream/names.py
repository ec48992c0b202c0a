"""A pipeline's name, and the Kafka topics and consumer group that are named after it."""

import re

from ..domain import TauwatchError

DEFAULT_NAME = "tauwatch"


class Topics:
    def __init__(self, name: str) -> None:
        self.transactions = f"{checked_name(name)}.transactions"
        self.labels = f"{name}.labels"
        self.decisions = f"{name}.decisions"
        self.scorers = f"{name}.scorers"
        """Their consumer group."""


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name):
        raise TauwatchError(
            f"a pipeline's name may have only letters, digits, '.', '_' and '-', up to 200: not {name!r}"
        )
    return name
