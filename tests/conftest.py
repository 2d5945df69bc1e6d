import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("EBSHRINK_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("the real tables are absent; set EBSHRINK_TEST_DATA to their folder")
    return folder
