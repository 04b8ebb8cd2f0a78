"""Real, small builds: an interpreter and one package, with a gate in the last step."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import msgspec
import psutil
import pytest
from msgspec.structs import replace

from trainshed.runtimes.build import ensure_built
from trainshed.runtimes.cache import RuntimeCache
from trainshed.runtimes.provider import BuildCancelled, Runtimes, RuntimeUnavailable
from trainshed.runtimes.recipe import Recipe

SMALL = Recipe("small", python="3.9", packages=("six",), as_of=date(2021, 1, 1), check="import six")

GATE = """
import os, time
with open({arrivals!r}, "a") as file:
    print(os.getpid(), file=file)
while not os.path.exists({gate!r}):
    time.sleep(0.02)
"""

OTHER_PROCESS = """
import sys, threading, msgspec, pathlib
from trainshed.runtimes.build import ensure_built
from trainshed.runtimes.cache import RuntimeCache
from trainshed.runtimes.recipe import Recipe
cache = RuntimeCache(pathlib.Path(sys.argv[1]))
recipe = msgspec.json.decode(sys.argv[2], type=Recipe)
ensure_built(cache, cache.entry("images", recipe.name), recipe, print, threading.Event())
"""


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def build(root, recipe, progress=lambda line: None, cancelled=None):
    runtime_cache = RuntimeCache(root)
    entry = runtime_cache.entry("images", recipe.name)
    return ensure_built(runtime_cache, entry, recipe, progress, cancelled or threading.Event())


class GatedBuild:
    def __init__(self, folder, pool):
        self.root = folder / "runtimes"
        self._arrivals, self._gate, self._pool = folder / "arrivals", folder / "gate", pool
        self._arrivals.touch()
        check = GATE.format(arrivals=str(self._arrivals), gate=str(self._gate))
        self.recipe = replace(SMALL, packages=(), check=check)

    def ask(self):
        lines, cancel = [], threading.Event()
        result = self._pool.submit(build, self.root, self.recipe, lines.append, cancel)
        return result, lines, cancel

    def arrivals(self):
        return [int(pid) for pid in self._arrivals.read_text().split()]

    def held_processes(self):
        """The builder and its child, once they stand at the gate."""
        wait_until(self.arrivals)
        check = psutil.Process(self.arrivals()[-1])
        return check.parent(), check

    def open(self):
        self._gate.touch()


@pytest.fixture
def gated(tmp_path):
    with ThreadPoolExecutor() as pool:
        gated = GatedBuild(tmp_path, pool)
        yield gated
        gated.open()


def test_concurrent_jobs_share_one_build_that_nothing_else_disturbs(gated):
    first, first_lines, _ = gated.ask()
    gated.held_processes()
    second, second_lines, _ = gated.ask()
    impatient, impatient_lines, cancel = gated.ask()
    wait_until(lambda: second_lines and impatient_lines)
    assert "Waiting for small: step 2 of 2, checking imports" in second_lines[0]
    assert first_lines[0].startswith("Building small")

    cancel.set()
    with pytest.raises(BuildCancelled):
        impatient.result()
    runtimes = Runtimes(gated.root)
    assert runtimes.collect_garbage(in_use=[], unused_for=timedelta(0)) == 0
    assert [each.complete for each in runtimes.installed()] == [False]

    gated.open()
    assert first.result() == second.result() == build(gated.root, gated.recipe, pytest.fail)
    assert len(gated.arrivals()) == 1


def test_cancelling_ends_the_builder_and_leaves_only_garbage(gated):
    result, _, cancel = gated.ask()
    processes = gated.held_processes()
    cancel.set()
    with pytest.raises(BuildCancelled):
        result.result()
    wait_until(lambda: all(map(has_ended, processes)))
    runtimes = Runtimes(gated.root)
    assert [each.complete for each in runtimes.installed()] == [False]
    assert runtimes.collect_garbage(in_use=[], unused_for=timedelta(days=30)) > 0
    assert runtimes.installed() == []


def test_a_waiter_takes_over_when_the_building_process_is_killed(gated):
    recipe = msgspec.json.encode(gated.recipe)
    with subprocess.Popen([sys.executable, "-c", OTHER_PROCESS, gated.root, recipe]) as server:
        try:
            processes = gated.held_processes()
            result, lines, _ = gated.ask()
            wait_until(lambda: lines)
        finally:
            server.kill()
    wait_until(lambda: all(map(has_ended, processes)))
    gated.open()
    assert result.result().python_version.startswith("3.9.")
    assert len(gated.arrivals()) == 2


def test_a_killed_builder_is_reported_and_takes_its_children_along(gated):
    result, _, _ = gated.ask()
    builder, check = gated.held_processes()
    builder.send_signal(signal.SIGKILL)
    with pytest.raises(RuntimeUnavailable, match="killed by signal 9"):
        result.result()
    wait_until(lambda: has_ended(check))
    assert [each.complete for each in Runtimes(gated.root).installed()] == [False]


def test_packages_are_those_of_the_recipes_date_and_are_compiled(tmp_path):
    manifest = build(tmp_path, SMALL)
    assert "six==1.15.0" in manifest.packages
    assert list(tmp_path.glob("images/*/env/lib/python3.9/site-packages/__pycache__/six.*.pyc"))


def test_a_changed_list_is_another_build():
    assert replace(SMALL, packages=("six", "idna")).name != SMALL.name
    assert replace(SMALL, as_of=date(2022, 1, 1)).name != SMALL.name


def test_a_failure_names_the_step_the_package_and_the_log(tmp_path):
    with pytest.raises(RuntimeUnavailable) as failure:
        build(tmp_path, replace(SMALL, packages=("six==0.0.1",)))
    [log] = tmp_path.glob("images/*/build.log")
    for part in ("step 2 of 4, choosing package versions", "six==0.0.1", str(log)):
        assert part in str(failure.value)
    assert "six==0.0.1" in log.read_text()


def test_an_environment_whose_framework_does_not_import_is_not_finished(tmp_path):
    with pytest.raises(RuntimeUnavailable, match=r"(?s)checking imports.*No module named 'torch'"):
        build(tmp_path, replace(SMALL, packages=(), check="import torch"))
    assert [each.complete for each in Runtimes(tmp_path).installed()] == [False]


def publish(index, name):
    page = index / name
    page.mkdir(parents=True)
    wheel, info = f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
    (page / "index.html").write_text(f'<a href="{wheel}">{wheel}</a>')
    with zipfile.ZipFile(page / wheel, "w") as archive:
        archive.writestr(f"{name}.py", "")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr(f"{info}/RECORD", "")


def test_an_index_from_pip_conf_is_used_even_if_it_keeps_no_dates(tmp_path, monkeypatch):
    for name in ("six", "inhouse"):
        publish(tmp_path / "simple", name)
    index = (tmp_path / "simple").as_uri()
    settings = f"index-url = {index}\nextra-index-url = {index}\nfind-links = {tmp_path}/gone"
    (tmp_path / "pip.conf").write_text(f"[install]\n{settings}\n")
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")) and ("INDEX" in name or "LINKS" in name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))

    recipe = replace(SMALL, packages=("inhouse",), check="import inhouse")
    manifest = build(tmp_path / "runtimes", recipe)

    assert "inhouse==1.0" in manifest.packages
    assert "no upload dates" in manifest.notices[0]


def test_a_mapped_interpreter_with_no_pip_at_all_is_lent_a_cached_one(tmp_path, provide):
    prefix = Path(build(tmp_path / "own", replace(SMALL, packages=(), check="")).prefix)
    for folder in ("ensurepip", "site-packages/pip"):
        shutil.rmtree(prefix / "lib/python3.9" / folder)
    runtime = provide("own:1", {"*": f"{prefix}/bin/python"})
    assert runtime.visible_paths == runtime.site_paths[-1:]
    chained = {"PYTHONPATH": os.pathsep.join(runtime.site_paths)}
    assert subprocess.check_output([runtime.python, "-m", "pip", "-V"], env=chained)[:4] == b"pip "


def test_a_root_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RuntimeUnavailable, match=f"Can't build small in {tmp_path}/file"):
        build(tmp_path / "file", SMALL)
