"""What the wheel holds, and what the command loads."""

import json
import os
import re
import subprocess
import zipfile

import pytest
from support.server import REPOSITORY, TRAINSHED

SERVER_MODULES = {"trainshed.server.main", "starlette", "uvicorn", "botocore"}


@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="needs a git checkout")
def test_the_wheel_holds_every_tracked_file(wheel):
    source = REPOSITORY / "src"
    listing = subprocess.check_output(["git", "ls-files", "-z", "trainshed"], cwd=source, text=True)
    tracked = {name for name in listing.split("\0") if (source / name).is_file()}
    assert {".html", ".css", ".js", ".sql", ".toml"} <= {os.path.splitext(n)[1] for n in tracked}
    with zipfile.ZipFile(wheel) as archive:
        packed = set(archive.namelist())
    assert tracked - packed == set()
    assert [name for name in packed if "__pycache__" in name] == []


def test_explaining_a_file_loads_no_server(tmp_path):
    log, home = tmp_path / "job.log", tmp_path / "home"
    log.write_text("ModuleNotFoundError: No module named 'seaborn'\n")
    result = subprocess.run(
        [TRAINSHED, "explain", log, "--json"],
        env=os.environ | {"TRAINSHED_HOME": str(home), "PYTHONVERBOSE": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(result.stdout)["findings"][0]["cause"] == "missing-module"
    imported = set(re.findall(r"^import '([\w.]+)'", result.stderr, re.MULTILINE))
    assert "trainshed.diagnosis" in imported
    assert imported & SERVER_MODULES == set()
    assert not home.exists()
