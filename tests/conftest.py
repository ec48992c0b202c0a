import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which the project does not ship."""
    folder = os.environ.get("TAUWATCH_DATA")
    if not folder:
        pytest.skip("TAUWATCH_DATA is not set, so there is no real data")
    return Path(folder)
