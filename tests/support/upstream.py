"""What a test tells a replay in another process: how far to go, and in which stretches a field has another name."""

import json
import math
import time
from pathlib import Path

FIELD, RENAMED = "amount", "total"
_HALFWAY_SECONDS = 2


class Upstream:
    def __init__(self, path):
        self.path = Path(path)

    def allow(self, start, end, renamed):
        """Traffic nears the event time ``end`` ever more slowly, so that it lasts for as long as a fault does."""
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps({"since": time.time(), "start": start, "end": end, "renamed": renamed}))
        draft.replace(self.path)

    def until(self):
        told = self._told()
        if told["end"] == math.inf:
            return math.inf
        seconds = time.time() - told["since"]
        return told["start"] + (told["end"] - told["start"]) * seconds / (seconds + _HALFWAY_SECONDS)

    def rename(self, values, times):
        values, (old, new) = list(values), (f'"{name}":'.encode() for name in (FIELD, RENAMED))
        for start, end in self._told()["renamed"]:
            for row in ((times > start) & (times <= end)).nonzero()[0]:
                values[row] = values[row].replace(old, new)
        return values

    def _told(self):
        return json.loads(self.path.read_text())
