"""Reading a CSV file, beside pandas.read_csv.

    python benchmarks/reading.py [--paysim-rows 6362620]

Each reading runs in a process of its own, as in a command. ULB comes from TAUWATCH_DATA, and the PaySim-shaped file
is synthetic.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

NEEDED = {"ulb": None, "paysim": ["step", "type", "amount", "nameOrig", "isFraud"]}
READERS = {
    "tauwatch": ("from tauwatch.datasets import read_table", "read_table(path)"),
    "pandas": ("import pandas", "pandas.read_csv(path)"),
    "pandas, needed columns": ("import pandas", "pandas.read_csv(path, usecols=needed)"),
    "pandas on pyarrow, needed columns": ("import pandas", "pandas.read_csv(path, usecols=needed, engine='pyarrow')"),
}
PROGRAM = """
import resource, time
{imports}
path, needed, before = {path!r}, {needed!r}, time.process_time()
table = {call}
after = time.process_time()
print([after - before, after, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024])
"""


def compare(path: Path, needed: list[str] | None, repeats: int) -> None:
    runs: dict[str, list[list[float]]] = {reader: [] for reader in READERS}
    for _ in range(repeats):
        for reader, (imports, call) in READERS.items():
            program = PROGRAM.format(imports=imports, call=call, path=str(path), needed=needed)
            runs[reader].append(json.loads(subprocess.check_output([sys.executable, "-c", program])))
    best = {reader: [min(figures) for figures in zip(*results, strict=True)] for reader, results in runs.items()}
    our_reading, our_total, _ = best["tauwatch"]
    print(f"\n{path.name}, {path.stat().st_size / 1e6:.0f} MB: CPU seconds (times tauwatch's), best of {repeats}")
    for reader, (reading, total, peak) in best.items():
        print(
            f"  {reader:34} reading {reading:5.2f} ({reading / our_reading:.1f}x)"
            f"   with imports {total:5.2f} ({total / our_total:.1f}x)   peak {peak:5.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paysim-rows", type=int, default=6_362_620)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # With cached bytecode, as after an ordinary install.
        os.environ |= {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        ulb, paysim = Path(folder, "ulb.csv"), Path(folder, "paysim.csv")
        with gzip.open(Path(os.environ["TAUWATCH_DATA"], "creditcard.csv.gz")) as packed, ulb.open("wb") as file:
            shutil.copyfileobj(packed, file)
        # In another process, because a child's peak memory starts at its parent's.
        synth = ["synth", "--shape", "paysim", "--rows", str(arguments.paysim_rows), "--out", paysim]
        subprocess.run([Path(sys.executable).with_name("tauwatch"), *synth], check=True, stdout=subprocess.DEVNULL)
        compare(ulb, NEEDED["ulb"], arguments.repeats)
        compare(paysim, NEEDED["paysim"], arguments.repeats)


if __name__ == "__main__":
    main()
