"""Keeps what jobs download from model hubs for later jobs."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from trainshed.config import ModelHubsConfig
from trainshed.core.plan import Mount
from trainshed.core.spec import JobSpec

TOKEN_VARIABLES = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_API_TOKEN")
# The libraries' default places, so that a job that names its own gets those. Their parents aren't
# shared: they hold a saved token, and data sets prepared from the job's inputs.
_FOLDERS = (
    "huggingface/hub",
    "huggingface/transformers",
    "torch/hub",
    "torch/sentence_transformers",
)


def passed_token(
    spec: JobSpec, settings: ModelHubsConfig, environ: Mapping[str, str]
) -> dict[str, str]:
    """Returns the variables that give the job the server's token, if it should have that.

    It is the token of whoever runs the server, so other users' jobs get none.
    """
    if not settings.pass_token or spec.owner or _token_in(spec.environment):
        return {}
    token = server_token(environ)
    return dict.fromkeys(TOKEN_VARIABLES[:2], token) if token else {}


def server_token(environ: Mapping[str, str]) -> str | None:
    """Returns the Hugging Face token of whoever runs the server, if they have one."""
    return _token_in(environ) or _saved_token(environ)


def cache_folder(spec: JobSpec, root: Path, environment: Mapping[str, str]) -> Path:
    """Returns the job's cache. Each token has its own, as a refused download falls back on it."""
    whose = spec.owner, _token_in(environment), environment.get("HF_ENDPOINT")
    return root / hashlib.sha256(repr(whose).encode()).hexdigest()[:16]


def cache_mounts(cache: Path) -> list[Mount]:
    return [Mount(str(cache / name), f"/root/.cache/{name}", writable=True) for name in _FOLDERS]


def _token_in(environment: Mapping[str, str]) -> str | None:
    return next(filter(None, map(environment.get, TOKEN_VARIABLES)), None)


def _saved_token(environ: Mapping[str, str]) -> str | None:
    home = environ.get("HF_HOME") or f"{environ.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    with suppress(OSError, ValueError):
        saved = Path(environ.get("HF_TOKEN_PATH") or f"{home}/token").expanduser()
        return saved.read_text(encoding="utf-8-sig").strip()
    return None
