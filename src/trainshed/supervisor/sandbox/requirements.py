"""Installed requirements, kept as an overlay layer for later jobs with the same ones."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from trainshed.core.plan import Plan

# What such a line installs can change while its text stays the same.
_CHANGEABLE = re.compile(rb"^\s*[-.~]|[/@$]|\.(whl|zip|gz)\b")
_PINNED = re.compile(rb"\s*[\w.-]+\s*(\[[^]]*\])?\s*===?\s*[\w.!+-]+\s*(;.*)?")
_INDEX_OPTION = re.compile(rb"^\s*(--(extra-)?index-url|-i)[\s=]+https?://[^\s$]+\s*$")


def requirements_layer(plan: Plan, code: Path) -> Path | None:
    """Where these requirements are or will be kept; None if each host must install them itself."""
    file = code / "requirements.txt"
    if not plan.requirements_cache or file.is_symlink() or not file.is_file():
        return None
    if (code / "setup.py").exists():  # installed together with the package
        return None
    content = file.read_bytes()
    for line in content.removeprefix(b"\xef\xbb\xbf").splitlines():
        requirement = line.partition(b"#")[0]
        if not requirement.strip() or _INDEX_OPTION.match(requirement):
            continue
        if _CHANGEABLE.search(requirement) or not _PINNED.fullmatch(requirement):
            return None
    settings = sorted(item for item in plan.hosts[0].environment.items() if "PIP_" in item[0])
    key = hashlib.sha256(repr((plan.runtime.identity, settings, content)).encode())
    return Path(plan.requirements_cache) / key.hexdigest()[:24]


def keep_layer(installed: Path, layer: Path) -> None:
    layer.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # another job installed the same meanwhile
        os.rename(installed, layer)
