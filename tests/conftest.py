import os
from pathlib import Path

import pytest

from tests import windows_rule

windows_rule.impose()


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("DPBFN_DATA", "../shared/data"))
    if not folder.is_dir():
        pytest.skip("the real data is absent")
    return folder
