"""Imported by the server that commands are forked from: all of tauwatch, its libraries and its compiled kernels."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path

# As `configure` does for a command, since these are read on import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

ROOT = Path(__file__).parents[2]
LIBRARIES = ("fakeredis", "pyarrow.dataset", "river.drift", "scipy.stats", "sklearn.ensemble", "xgboost")


def load_modules():
    for marker in ROOT.glob("*/py.typed"):
        for path in marker.parent.rglob("*.py"):
            import_module(
                ".".join(("tauwatch", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__")
            )
    for library in LIBRARIES:
        import_module(library)


def load_kernels():
    """Only what is in numba's cache. A command compiles the rest, as usual."""
    from numba import types
    from numba.extending import is_jitted

    ours = [module for name, module in sys.modules.items() if name.startswith("tauwatch.")]
    for kernel in {value for module in ours for value in vars(module).values() if is_jitted(value)}:
        if index := getattr(kernel._cache, "_cache_file", None):
            for signature, *_ in index._load_index():
                if not any(isinstance(kind, types.Literal) for kind in signature):
                    kernel.compile(signature)


gc.disable()
load_modules()
load_kernels()
gc.freeze()
gc.enable()
