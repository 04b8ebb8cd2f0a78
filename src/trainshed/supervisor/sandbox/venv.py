"""Makes a job's own venv, chained to a runtime that can't go under an overlay.

`python -m venv` would take longer than the rest of the job's start.
"""

import os
from pathlib import Path

from trainshed.core.runtime import Runtime


def make_chained_venv(folder: Path, seen_as: str, runtime: Runtime) -> None:
    major_minor = ".".join(runtime.python_version.split(".")[:2])
    interpreter = Path(runtime.python).resolve()
    scripts = folder / "bin"
    site_packages = folder / "lib" / f"python{major_minor}" / "site-packages"
    scripts.mkdir(parents=True)
    site_packages.mkdir(parents=True)
    (folder / "lib64").symlink_to("lib")
    (folder / "pyvenv.cfg").write_text(
        f"home = {interpreter.parent}\ninclude-system-site-packages = false\n"
    )
    (site_packages / "runtime.pth").write_text(
        "".join(f"import site; site.addsitedir({path!r})\n" for path in runtime.site_paths)
    )
    for name in ("python", "python3", f"python{major_minor}"):
        (scripts / name).symlink_to(interpreter)
    for name in ("pip", "pip3"):
        _write_script(scripts / name, f'"{seen_as}/bin/python" -m pip')
    # The runtime's own commands, such as torchrun, must see what the job installs.
    runtime_scripts = Path(runtime.python).parent
    if runtime.prefix != "/usr":
        for script in runtime_scripts.iterdir():
            if not os.path.lexists(scripts / script.name) and _runs_on(script, runtime_scripts):
                _write_script(scripts / script.name, f'"{seen_as}/bin/python" "{script}"')


def _runs_on(script: Path, interpreters: Path) -> bool:
    if not script.is_file() or not os.access(script, os.R_OK):
        return False
    with script.open("rb") as file:
        return file.read(1024).startswith(os.fsencode(f"#!{interpreters}/python"))


def _write_script(path: Path, command: str) -> None:
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    path.chmod(0o755)
