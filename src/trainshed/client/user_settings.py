"""Reads the user's AWS and SageMaker settings, leaving out all that leads to real AWS."""

import configparser
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs
import yaml

from trainshed.core.account import DEFAULT_REGION
from trainshed.core.errors import UserError
from trainshed.core.job import Credentials

_HARMLESS_PROFILE_SETTINGS = (
    *("region", "output", "retry_mode", "max_attempts"),
    *("cli_pager", "cli_timestamp_format", "cli_binary_format"),
)

Profiles = dict[str, dict[str, str]]


def read_profiles(environ: Mapping[str, str]) -> Profiles:
    """Reads the profiles in the AWS config file. The credentials file is never opened."""
    path = Path(environ.get("AWS_CONFIG_FILE") or "~/.aws/config").expanduser()
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        # configparser's own message quotes the line, which may hold a secret.
        raise UserError(f"Can't read your region from {path}: it isn't a valid INI file") from error
    profiles = {
        section.removeprefix("profile ").strip(" '\""): {
            key: value for key, value in parser.items(section) if key in _HARMLESS_PROFILE_SETTINGS
        }
        for section in parser.sections()
        if section == "default" or section.startswith("profile ")
    }
    active = environ.get("AWS_DEFAULT_PROFILE") or environ.get("AWS_PROFILE") or "default"
    profiles["default"] = profiles.get("default", {}) | profiles.setdefault(active, {})
    return profiles


def choose_region(environ: Mapping[str, str], profiles: Profiles) -> str:
    chosen = environ.get("AWS_DEFAULT_REGION") or environ.get("AWS_REGION")
    return chosen or profiles["default"].get("region") or DEFAULT_REGION


def aws_config(profiles: Profiles, keys: Credentials) -> str:
    """Returns a config file in which every profile keeps its name, but has our keys."""
    ours = {"aws_access_key_id": keys.access_key, "aws_secret_access_key": keys.secret_key}
    parser = configparser.RawConfigParser()
    for name, settings in profiles.items():
        quoted = f'"{name}"' if " " in name else name
        parser[name if name == "default" else f"profile {quoted}"] = settings | ours
    text = io.StringIO()
    parser.write(text)
    return text.getvalue()


def sdk_defaults(environ: Mapping[str, str]) -> str:
    """Returns the user's SageMaker defaults with telemetry off, which only that file can set."""
    defaults = _read_sdk_defaults(environ.get("SAGEMAKER_USER_CONFIG_OVERRIDE"))
    defaults.setdefault("SchemaVersion", "1.0")
    section = defaults
    for name in ("SageMaker", "PythonSDK", "Modules"):
        section[name] = section.get(name) or {}
        section = section[name]
        if not isinstance(section, dict):
            raise UserError(f"In your SageMaker defaults file, {name} must be a mapping")
    section["TelemetryOptOut"] = True
    return yaml.safe_dump(defaults)


def _read_sdk_defaults(override: str | None) -> dict[str, Any]:
    if override and override.startswith("s3://"):
        raise UserError(
            f"SAGEMAKER_USER_CONFIG_OVERRIDE is {override}, and trainshed doesn't read real S3. "
            "Point it at a local copy."
        )
    path = Path(override or platformdirs.user_config_dir("sagemaker"))
    if path.is_dir() or not override:
        path /= "config.yaml"
    if not override and not path.exists():
        return {}
    try:
        defaults = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Can't read your SageMaker defaults from {path}: {error}") from error
    if not isinstance(defaults, dict):
        raise UserError(f"{path} must hold a YAML mapping")
    return defaults
