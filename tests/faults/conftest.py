from functools import partial

import pytest
from faults.rig import Rig


@pytest.fixture
def new_rig(new_server, tmp_path):
    return partial(Rig, new_server, tmp_path)
