"""Converts the user's package index, proxy and certificate settings to the form that uv reads."""

import configparser
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from trainshed.runtimes.errors import RuntimeUnavailable

# These describe the user's own project or interpreter, not where packages come from.
_NOT_FOR_BUILDS = {
    "CONDA_PREFIX",
    "PYTHONHOME",
    "UV_BUILD_CONSTRAINT",
    "UV_CONSTRAINT",
    "UV_EXCLUDE",
    "UV_EXCLUDE_NEWER",
    "UV_LINK_MODE",  # with symbolic links a runtime would die with the cache
    "UV_MANAGED_PYTHON",
    "UV_NO_BUILD_ISOLATION",
    "UV_OVERRIDE",
    "UV_PRERELEASE",
    "UV_PYTHON",
    "UV_REQUIRE_HASHES",
    "UV_RESOLUTION",
    "UV_TORCH_BACKEND",
    "VIRTUAL_ENV",
}

# pip's option → the variables that mean the same. We set the first unless one is set already.
_EQUIVALENTS = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "find-links": ("UV_FIND_LINKS",),
    "trusted-host": ("UV_INSECURE_HOST",),
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
    "proxy": ("ALL_PROXY", "all_proxy"),
}

# uv has a flag for this, but no variable.
NO_INDEX = "PIP_NO_INDEX"


def build_environment(environ: Mapping[str, str], caches: Path) -> dict[str, str]:
    """Returns the environment variables that a build runs with."""
    result = {name: value for name, value in environ.items() if name not in _NOT_FOR_BUILDS}
    for name, folder in (("UV_CACHE_DIR", "uv"), ("RATTLER_CACHE_DIR", "rattler")):
        result[name] = os.path.abspath(environ.get(name) or caches / folder)
    pip = pip_settings(environ)
    for option, names in _EQUIVALENTS.items():
        if pip.get(option) and not any(environ.get(name) for name in names):
            result[names[0]] = _for_uv(option, pip[option])
    if pip.get("extra-index-url"):
        # pip picks among all its indexes; uv would stop at the first that knows the name.
        result.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
    if bundle := environ.get("REQUESTS_CA_BUNDLE"):
        result.setdefault("SSL_CERT_FILE", bundle)
    if (timeout := pip.get("timeout", pip.get("default-timeout", ""))).isdigit():
        result.setdefault("UV_HTTP_TIMEOUT", timeout)
    result[NO_INDEX] = "1" if pip.get("no-index", "").lower() in ("1", "true", "yes", "on") else ""
    return result


def conda_channel(environ: Mapping[str, str]) -> str:
    """Returns conda-forge's name, or its address on the user's mirror."""
    mirror = environ.get("CONDA_CHANNEL_ALIAS")
    return f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge"


def _for_uv(option: str, value: str) -> str:
    """Converts the value of one of pip's options to the form that uv reads."""
    if option in ("cert", "client-cert"):
        return os.path.abspath(os.path.expanduser(value))
    if option == "find-links":
        # pip passes over a folder that isn't there; uv would stop.
        places = [os.path.expanduser(place) for place in value.split()]
        return ",".join(
            place if "://" in place else os.path.abspath(place)
            for place in places
            if "://" in place or os.path.exists(place)
        )
    return " ".join(value.split())


def pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """Reads pip's settings from its config files and the PIP_* variables."""
    parser = configparser.RawConfigParser(strict=False)
    for path in _pip_config_files(environ):
        try:
            parser.read(path, encoding="utf-8")
        except (configparser.Error, UnicodeDecodeError) as error:
            # The parser's own message quotes the line, which may hold a password.
            raise RuntimeUnavailable(
                f"Can't read pip's settings in {path}: {type(error).__name__}."
            ) from None
    pairs = [
        pair for name in ("global", "install") if name in parser for pair in parser.items(name)
    ]
    pairs += [(name[4:], value) for name, value in environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs if value}


def _pip_config_files(environ: Mapping[str, str]) -> list[Path]:
    """Returns pip's config files in its own order, in which later files win."""
    chosen = environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    home = Path(environ.get("HOME") or Path.home())
    shared = (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    files = [*(Path(folder, "pip/pip.conf") for folder in shared), Path("/etc/pip.conf")]
    if not (chosen and os.path.exists(chosen)):
        personal = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
        files += [home / ".pip/pip.conf", personal / "pip/pip.conf"]
    files.append(Path(sys.prefix, "pip.conf"))
    return [*files, Path(chosen)] if chosen else files
