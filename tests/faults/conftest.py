from functools import partial

import pytest
from faults.harness import FaultHarness


@pytest.fixture
def new_harness(new_server, tmp_path):
    return partial(FaultHarness, new_server, tmp_path)
