"""A new user installs trainshed beside an SDK and trains, with an empty home and no root."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest
from support.clients import EXAMPLES, NO_WAY_OUT
from support.jobs import REGISTRY
from support.server import BIN, REPOSITORY

from trainshed.util.file_trees import remove_tree

pytestmark = pytest.mark.heavy

NOBODY = 65534
IS_ROOT = os.geteuid() == 0
# setpriv finds its program while it still has root's rights, so env finds the real one.
AS_NOBODY = f"setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups env".split()
AS_USER = AS_NOBODY if IS_ROOT else []
# These would lead to the checkout, or to the caches of whoever runs the tests.
NOT_INHERITED = ("XDG_", "PYTHON", "VIRTUAL_ENV", "UV_CACHE_DIR", "RATTLER_CACHE_DIR")

LAUNCH_WITH_V3 = f"""
from pathlib import Path
from sagemaker.core.helper.session_helper import get_execution_role
from sagemaker.train import ModelTrainer
from sagemaker.train.configs import Compute, InputData, SourceCode
from sklearn.datasets import load_digits

Path("data").mkdir()
digits = load_digits(as_frame=True).frame.rename(columns={{"target": "label"}})
digits.to_csv("data/train.csv", index=False)
ModelTrainer(
    training_image="{REGISTRY}/sagemaker-scikit-learn:1.4-2-cpu-py3",
    role=get_execution_role(),
    source_code=SourceCode(source_dir="code", entry_script="train.py"),
    compute=Compute(instance_type="ml.m5.large"),
    environment={{"OMP_NUM_THREADS": "1"}},
    hyperparameters={{"regularisation": 100}},
).train([InputData(channel_name="train", data_source="data")])
"""


def usable_python():
    """Root's own interpreter may lie in a folder that is closed to others."""
    for python in (Path(sys.executable).resolve(), Path("/usr/bin/python3")):
        probe = [*AS_USER, python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
        if subprocess.run(probe, cwd="/", capture_output=True).returncode == 0:
            return python
    pytest.skip("needs a Python 3.11 or newer that any user can run")


def hand_over(folder):
    if IS_ROOT:
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", folder], check=True)


class NewUser:
    def __init__(self, folder):
        self.folder = folder
        self.home, self.venv, self.project = folder / "home", folder / "venv", folder / "digits"
        self.home.mkdir()
        shutil.copytree(EXAMPLES / "digits", self.project)
        shutil.copy(BIN / "uv", folder)
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)
        } | {
            "HOME": str(self.home),
            "VIRTUAL_ENV": str(self.venv),
            "PATH": f"{self.venv}/bin:/usr/bin:/bin",
        }

    def run(self, *command):
        result = subprocess.run(
            [*AS_USER, *command],
            cwd=self.project,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def install(self, *requirements):
        hand_over(self.folder)
        uv = [self.folder / "uv", "--cache-dir", self.folder / "uv-cache"]
        self.run(*uv, "venv", "--python", usable_python(), self.venv)
        self.run(*uv, "pip", "install", *requirements)
        self.run(*uv, "pip", "check")
        assert list(self.home.iterdir()) == []

    def train(self):
        # Only the launcher is cut off: the server has a runtime to download.
        cut_off = [f"{name}={value}" for name, value in NO_WAY_OUT.items()]
        printed = self.run("trainshed", "run", "--", "env", *cut_off, "python", "launch.py")
        job = json.loads(self.run("trainshed", "show", "last", "--json"))
        assert job["TrainingJobStatus"] == "Completed"
        assert "cv_accuracy=0.9" in self.run("trainshed", "logs", "last")
        runtimes = list((self.home / ".local/share/trainshed/runtimes").iterdir())
        assert runtimes and all(path.stat().st_uid != 0 for path in runtimes)
        return printed

    def console(self):
        browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )
        with browser.open(self.run("trainshed", "ui", "--print-url").strip()) as page:
            return page.read().decode()


@pytest.fixture
def user():
    # Not under tmp_path, whose parents are closed to other users.
    new = NewUser(Path(tempfile.mkdtemp(prefix="trainshed-release-")))
    yield new
    if (new.venv / "bin/trainshed").exists():
        new.run("trainshed", "down")
    remove_tree(new.folder)


def held_out_accuracy(printed):
    return float(re.search(r"held-out images: ([\d.]+)%", printed)[1])


def test_the_wheel_trains_beside_sdk_v2(user, wheel):
    user.install(shutil.copy(wheel, user.folder), "sagemaker<3", "scikit-learn")
    assert held_out_accuracy(user.train()) > 90
    assert "digits-" in user.console()
    (user.project / "save.py").write_text("open('w.pkl', 'w').write('learnt')")
    user.run(
        "trainshed", "train", "save.py", "--out", "w.pkl", "--python", user.venv / "bin/python"
    )
    assert (user.project / "w.pkl").read_text() == "learnt"


def test_a_git_install_trains_beside_sdk_v2(user):
    """This one installs the last commit, not the working tree."""
    clone = user.folder / "clone"
    # With hard links, handing the clone over would give away the checkout's own objects.
    subprocess.run(["git", "clone", "-q", "--no-hardlinks", REPOSITORY, clone], check=True)
    user.install(f"git+file://{clone}", "sagemaker<3", "scikit-learn")
    remove_tree(clone)
    assert held_out_accuracy(user.train()) > 90


def test_the_wheel_trains_beside_sdk_v3(user, wheel):
    (user.project / "launch.py").write_text(LAUNCH_WITH_V3)
    user.install(shutil.copy(wheel, user.folder), "sagemaker-train", "scikit-learn")
    user.train()


def test_the_wheel_resolves_beside_all_of_sdk_v3(wheel, tmp_path):
    """Installing it would download gigabytes of PyTorch."""
    resolved = subprocess.check_output(
        [BIN / "uv", "pip", "compile", "-q", "--python", sys.executable, "-"],
        input=f"trainshed @ {wheel.as_uri()}\nsagemaker>=3\n",
        cwd=tmp_path,
        text=True,
    )
    assert re.search(r"^sagemaker==3\.", resolved, re.MULTILINE)
