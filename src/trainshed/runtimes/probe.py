"""Describes the interpreter that runs it. Standard library only, and Python 3.6 syntax."""

import glob
import importlib.util
import json
import os
import platform
import site
import sys
import sysconfig
from urllib.parse import unquote, urlparse


def describe() -> "dict[str, object]":
    # Very old virtualenvs ship a site module without this function.
    site_folders = getattr(site, "getsitepackages", lambda: [sysconfig.get_path("purelib")])()
    sites = [folder for folder in site_folders if os.path.isdir(folder)]
    pip = importlib.util.find_spec("pip")
    return {
        "executable": sys.executable,
        "prefix": sys.prefix,
        "base_prefix": getattr(sys, "real_prefix", sys.base_prefix),
        "version": platform.python_version(),
        "sites": sites,
        "import_paths": [path for path in sys.path if os.path.exists(path)],
        "editables": editable_projects(sites),
        "has_pip": bool(pip and pip.origin),
        "pip_wheel": bundled_pip(),
        "externally_managed": sys.prefix == sys.base_prefix
        and os.path.exists(os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")),
    }


def editable_projects(sites: "list[str]") -> "list[str]":
    """Returns the folders of the projects that are installed in editable mode."""
    projects = []
    for folder in sites:
        for path in glob.glob(os.path.join(glob.escape(folder), "*.dist-info/direct_url.json")):
            try:
                with open(path, encoding="utf-8") as file:
                    origin = json.load(file)
            except (OSError, ValueError):
                continue
            if origin.get("dir_info", {}).get("editable"):
                projects.append(unquote(urlparse(origin["url"]).path))
    return [project for project in projects if os.path.isdir(project)]


def bundled_pip() -> "str | None":
    """Returns the path of the pip wheel that comes with this interpreter, if any."""
    folders = [
        os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"),
        sysconfig.get_config_var("WHEEL_PKG_DIR"),  # where Debian and Fedora keep it
    ]
    for folder in filter(None, folders):
        for wheel in glob.glob(os.path.join(glob.escape(folder), "pip-*.whl")):
            return wheel
    return None


if __name__ == "__main__":
    # On a line of its own, after whatever the environment's start-up hooks print.
    print("\n" + json.dumps(describe()))
