"""What the stream benchmarks share: the paper's forest as a bundle, a pipeline of their own, and processes to time."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil

sys.path.append(str(Path(__file__).parents[1]))

from forests import CACHE, data_file, paper_forest
from kernel import onnxruntime
from score_file import save_models

from tauwatch.datasets import read_table
from tauwatch.models import Bundle
from tauwatch.stream.kafka import KafkaSettings, connect
from tauwatch.stream.redis.client import Store
from tauwatch.stream.redis.deployments import Deployments
from tauwatch.stream.redis.offsets import read_counts
from tauwatch.workflows.reset import reset

TAUWATCH = str(Path(sys.executable).with_name("tauwatch"))
PEERS = Path(__file__).with_name("peers.py")
ULB = data_file("creditcard.csv.gz")
MODELS = {"onnxruntime": CACHE / "paper.onnx", "scikit-learn": CACHE / "paper.joblib"}
ONLY_HELP = "run the contenders whose name has one of these, separated by |"


def only(wanted: str, contenders: dict[str, list[object]]) -> dict[str, list[object]]:
    return {name: command for name, command in contenders.items() if re.search(wanted, name)}


class Bench(ExitStack):
    """A pipeline on the servers that TAUWATCH_KAFKA and TAUWATCH_REDIS name, cleared at the end."""

    def __init__(self, bundle: Bundle | None = None) -> None:
        """By default with the paper's forest."""
        super().__init__()
        self.name = f"bench-{os.getpid()}"
        self.store = Store.connect(name=self.name)
        self.kafka = connect(KafkaSettings(os.environ["TAUWATCH_KAFKA"]))
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.callback(reset, self.kafka, self.store)
        if bundle:
            self.bundle = bundle
            return
        save_models("ulb", self.folder)
        self.model = self.folder / "bundle"
        self.bundle = Bundle.load(self.model)
        classifier, self.held_out = paper_forest()
        onnxruntime("paper", classifier, self.held_out)  # writes the converted model

    def tauwatch(self, *arguments: object) -> list[object]:
        return [TAUWATCH, *arguments, "--name", self.name]

    def peer(self, peer: str, engine: str, threshold: float, *batching: object, python: str = "") -> list[object]:
        return [python or sys.executable, PEERS, peer, self.name, MODELS[engine], threshold, *batching]

    def start_afresh(self, threshold: float) -> None:
        """Clears Redis, and leaves the topics."""
        self.store.clear()
        deployments = Deployments(self.store)
        deployments.deploy_if_new(self.bundle.metadata, self.bundle.to_bytes())
        deployments.set_threshold(threshold, "")

    def scored(self) -> int:
        return read_counts(self.store)["scored"]

    def threshold_for(self, alert_rate: float) -> float:
        scores = self.bundle.score(read_table(ULB).transactions())
        return float(np.quantile(scores, 1 - alert_rate)) - 1e-6

    @contextmanager
    def running(self, command: list[object]) -> Iterator[psutil.Popen]:
        with (self.folder / "log").open("w") as log:
            process = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT, cwd=self.folder)
        try:
            yield process
        finally:
            if process.poll() is None:
                process.terminate()
            process.wait()

    def reading(
        self, process: psutil.Popen, count: Callable[[], int], target: float, seconds: float = 300
    ) -> np.ndarray:
        """Once the count has reached the target, or time is up: the count, wall seconds and the process's CPU."""
        deadline = time.monotonic() + seconds
        while count() < target and time.monotonic() < deadline:
            if process.poll() is not None:
                raise SystemExit((self.folder / "log").read_text())
            time.sleep(0.05)
        return np.array([count(), time.monotonic(), sum(process.cpu_times()[:2])])
