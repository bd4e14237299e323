import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data files, which the project does not ship."""
    folder = os.environ.get("ADATAP_DATA")
    if not folder:
        pytest.skip("set ADATAP_DATA to the folder of public data files")
    return Path(folder)
