import subprocess
import sys

import pytest
from support.server import BIN, REPOSITORY


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built from the working tree."""
    folder = tmp_path_factory.mktemp("dist")
    build = [BIN / "uv", "build", "-q", "--wheel", "--python", sys.executable, "-o", folder]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    (built,) = folder.glob("*.whl")
    return built
