import json
import os
import platform
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from trainshed.runtimes.provider import RuntimeUnavailable

IMAGE = "763104351884.dkr.ecr.us-east-1.amazonaws.com/pytorch-training:2.3-cpu-py311"


@pytest.fixture
def bare(tmp_path):
    """A virtual environment without pip, as uv makes them."""
    venv.create(tmp_path / "bare", symlinks=True)
    return tmp_path / "bare"


def site_of(prefix):
    return next(prefix.glob("lib/*/site-packages"))


def visible(runtime, path):
    return any(Path(path).is_relative_to(each) for each in [runtime.prefix, *runtime.visible_paths])


def test_the_first_matching_mapping_wins(provide, bare):
    mappings = {"*xgboost*": "/nowhere", "*pytorch*": f"{bare}/bin/python", "*": sys.executable}
    runtime = provide(IMAGE, mappings)
    assert (runtime.prefix, runtime.python) == (str(bare), f"{bare}/bin/python")
    assert runtime.python_version == platform.python_version()
    assert "pytorch" in runtime.environment["SAGEMAKER_TRAINING_MODULE"]
    assert "*pytorch*" in runtime.notices[0]


def test_an_own_environment_with_pip_can_be_written_through_an_overlay(provide):
    runtime = provide("own:1", {"*": sys.executable})
    assert runtime.writable_by_overlay == (os.stat(sys.prefix).st_uid == os.getuid())


def test_an_environment_without_pip_is_lent_one_and_stays_unchanged(provide, bare):
    before = sorted(bare.rglob("*"))
    runtime = provide(IMAGE, {"*": f"{bare}/bin/python"})
    assert sorted(bare.rglob("*")) == before
    assert not runtime.writable_by_overlay
    assert all(visible(runtime, path) for path in runtime.site_paths)
    chained = {"PYTHONPATH": os.pathsep.join(runtime.site_paths)}
    assert subprocess.check_output([runtime.python, "-m", "pip", "-V"], env=chained)[:4] == b"pip "


def test_identity_follows_the_contents(provide, bare):
    mappings = {"*": f"{bare}/bin/python"}
    first = provide(IMAGE, mappings).identity
    assert provide(IMAGE, mappings).identity == first
    (site_of(bare) / "added-1.0.dist-info").mkdir()
    assert provide(IMAGE, mappings).identity != first


def test_an_unchanged_environment_is_inspected_once(provide, bare, tmp_path):
    starts = tmp_path / "starts"
    hook = f"import os; open({str(starts)!r}, 'a').write(f'{{os.getpid()}} '); print('hello')"
    (site_of(bare) / "hook.pth").write_text(hook)
    for _ in range(3):
        provide(IMAGE, {"*": f"{bare}/bin/python"})
    assert len(set(starts.read_text().split())) == 1


def test_links_base_interpreter_and_editable_installs_are_visible(provide, bare, tmp_path):
    for folder in ("links", "by-path/src", "by-finder"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "links/python").symlink_to(os.path.realpath(sys.executable))
    (bare / "bin/python").unlink()
    (bare / "bin/python").symlink_to(tmp_path / "links/python")
    (site_of(bare) / "by-path.pth").write_text(str(tmp_path / "by-path/src"))
    for project in ("by-path", "by-finder"):
        (site_of(bare) / f"{project}.dist-info").mkdir()
        origin = {"url": (tmp_path / project).as_uri(), "dir_info": {"editable": True}}
        (site_of(bare) / f"{project}.dist-info/direct_url.json").write_text(json.dumps(origin))

    runtime = provide(IMAGE, {"*": f"{bare}/bin/python"})

    for needed in ("links/python", "by-path/src", "by-finder"):
        assert visible(runtime, tmp_path / needed)
    assert visible(runtime, os.path.realpath(sys.executable))
    assert visible(runtime, os.__file__)
    assert not visible(runtime, tmp_path / "by-path/.env")


def test_a_link_to_an_interpreter_leads_to_its_own_folder(provide, tmp_path):
    (tmp_path / "python").symlink_to(os.path.realpath(sys.executable))
    runtime = provide(IMAGE, {"*": str(tmp_path / "python")})
    assert Path(runtime.python).parent == Path(runtime.prefix, "bin")


@pytest.mark.parametrize(
    ("python", "cause"),
    [
        ("venv/bin/python", "not an absolute path"),
        ("/no/such/python", "No such file"),
        (sys.prefix, "is a folder"),
        (__file__, "Permission denied"),
        ("/bin/true", "not a working Python"),
    ],
)
def test_a_bad_mapping_is_named_with_its_fault(provide, python, cause):
    with pytest.raises(RuntimeUnavailable, match=cause) as refusal:
        provide(IMAGE, {"*torch*": python})
    assert f'maps "*torch*" to {python}' in str(refusal.value)
