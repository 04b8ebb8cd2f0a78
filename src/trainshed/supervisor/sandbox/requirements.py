"""Installed requirements, kept as an overlay layer for later jobs with the same ones."""

import hashlib
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from trainshed.core.plan import Plan

# What such a line installs can change while its text stays the same.
_CHANGEABLE = re.compile(rb"^\s*[-.~]|[/@$]|\.(whl|zip|gz)\b")
_PINNED = re.compile(rb"\s*[\w.-]+\s*(\[[^]]*\])?\s*===?\s*[\w.!+-]+\s*(;.*)?")
_INDEX_OPTION = re.compile(rb"^\s*(--(extra-)?index-url|-i)[\s=]+https?://[^\s$]+\s*$")


def requirements_layer(plan: Plan, code: Path) -> Path | None:
    """Returns where these requirements are kept, or None if each host must install them itself.

    Unless all are pinned, the place changes every day, so that jobs get new releases as on AWS.
    """
    file = code / "requirements.txt"
    if not plan.requirements_cache or file.is_symlink() or not file.is_file():
        return None
    if (code / "setup.py").exists():  # installed together with the package
        return None
    content = file.read_bytes()
    day = []
    for line in content.removeprefix(b"\xef\xbb\xbf").splitlines():
        requirement = line.partition(b"#")[0]
        if not requirement.strip() or _INDEX_OPTION.match(requirement):
            continue
        if _CHANGEABLE.search(requirement):
            return None
        if not _PINNED.fullmatch(requirement):
            day = [time.strftime("%Y-%m-%d")]
    settings = sorted(item for item in plan.hosts[0].environment.items() if "PIP_" in item[0])
    key = hashlib.sha256(repr((plan.runtime.identity, settings, content, *day)).encode())
    return Path(plan.requirements_cache) / key.hexdigest()[:24]


def keep_layer(installed: Path, layer: Path) -> None:
    """Keeps what was installed for later jobs."""
    layer.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # another job installed the same meanwhile
        os.rename(installed, layer)
