"""Inspects the user's own environments, which config.toml maps to images. It only reads them."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from trainshed.core.runtime import Runtime
from trainshed.runtimes.errors import RuntimeUnavailable

_PROBE = Path(__file__).with_name("probe.py")
_MAPPING_FIX = "Correct that entry under [runtimes]."
_PROBE_SECONDS = 60
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local", "/opt")


class Inspection(Struct, frozen=True):
    """Holds what an interpreter reports about itself through probe.py."""

    executable: str
    prefix: str
    base_prefix: str
    version: str
    sites: list[str]
    import_paths: list[str]
    editables: list[str]
    has_pip: bool
    pip_wheel: str | None
    externally_managed: bool


class Inspector:
    """Asks each interpreter about itself once, and again when its packages change."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[Inspection, str]] = {}

    def inspect(self, python: str, pattern: str) -> tuple[Inspection, str]:
        """Returns an interpreter's report, and a fingerprint of its environment's contents."""
        known = self._known.get(python)
        if known is None or known[1] != _fingerprint(python, known[0]):
            facts = _probe(python, pattern)
            known = self._known[python] = facts, _fingerprint(python, facts)
        return known


def mapped_runtime(
    facts: Inspection,
    fingerprint: str,
    pip_path: str | None,
    environment: dict[str, str],
    notice: str,
) -> Runtime:
    """Describes one of the user's own environments as a runtime."""
    folder = os.path.join(facts.prefix, "bin")
    python = _interpreter_in(folder, facts)
    pip_paths = [pip_path] if pip_path else []
    return Runtime(
        identity=f"mapped-{fingerprint}",
        prefix=facts.prefix,
        python=python,
        python_version=facts.version,
        writable_by_overlay=(
            facts.has_pip
            and not facts.externally_managed
            and facts.prefix not in _SYSTEM_PREFIXES
            and all(os.path.exists(f"{folder}/{name}") for name in ("python", "python3", "pip"))
            and all(os.stat(path).st_uid == os.getuid() for path in (facts.prefix, *facts.sites))
        ),
        site_paths=facts.sites + pip_paths,
        visible_paths=_outside(facts.prefix, [*_needed_paths(python, facts), *pip_paths]),
        environment=environment,
        notices=[notice],
    )


def _probe(python: str, pattern: str) -> Inspection:
    """Runs probe.py in an interpreter, and raises RuntimeUnavailable if that doesn't work."""

    def refusal(problem: str, fix: str = "") -> RuntimeUnavailable:
        return RuntimeUnavailable(
            f'config.toml maps "{pattern}" to {python}, {problem}', fix=fix or _MAPPING_FIX
        )

    if not os.path.isabs(python):
        raise refusal("which is not an absolute path.")
    if os.path.isdir(python):
        raise refusal("which is a folder", f"Name its interpreter, such as {python}/bin/python.")
    try:
        result = subprocess.run(
            [python, "-I", "-B", str(_PROBE)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            timeout=_PROBE_SECONDS,
        )
    except OSError as error:
        raise refusal(f"which can't be run: {error.strerror}.") from error
    except subprocess.TimeoutExpired as error:
        raise refusal(f"which didn't answer in {_PROBE_SECONDS} s.") from error
    try:
        return msgspec.json.decode(result.stdout.strip().rpartition(b"\n")[2], type=Inspection)
    except msgspec.DecodeError as error:
        said = result.stderr.decode(errors="replace").strip()[-400:]
        raise refusal(f"which is not a working Python 3.6 or newer. {said}".strip()) from error


def _fingerprint(python: str, facts: Inspection) -> str:
    """Returns a hash that changes when the environment's packages do.

    Installing, upgrading or removing a package changes its site folder's time stamp.
    """
    stamps: list[object] = []
    for path in (python, facts.executable, f"{facts.prefix}/pyvenv.cfg", *facts.sites):
        try:
            status = os.stat(path)
            stamps.append((path, status.st_ino, status.st_mtime_ns, status.st_nlink))
        except OSError:
            stamps.append(path)
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]


def _interpreter_in(folder: str, facts: Inspection) -> str:
    """Returns the interpreter's path inside the environment's own bin folder, if any.

    The mapping may name a link that lies elsewhere, such as ~/.local/bin/python3.12.
    """
    minor = ".".join(facts.version.split(".")[:2])
    for name in (os.path.basename(facts.executable), f"python{minor}", "python3", "python"):
        candidate = os.path.join(folder, name)
        if os.path.exists(candidate) and os.path.samefile(candidate, facts.executable):
            return candidate
    return facts.executable


def _needed_paths(python: str, facts: Inspection) -> Iterator[str]:
    """Yields the folders that the sandbox must show for an interpreter to work."""
    yield facts.base_prefix
    yield from facts.import_paths
    for project in facts.editables:
        # Where a .pth file names the source folder, the rest of the project can stay hidden.
        if not any(
            _within(path, project) and path not in facts.sites for path in facts.import_paths
        ):
            yield project
    hop = python
    yield os.path.dirname(hop)
    while os.path.islink(hop):
        hop = os.path.normpath(os.path.join(os.path.dirname(hop), os.readlink(hop)))
        yield os.path.dirname(hop)
    yield os.path.dirname(os.path.realpath(python))


def _outside(prefix: str, paths: Iterable[str]) -> list[str]:
    """Returns the fewest paths that cover these and their link targets, without the prefix."""
    kept = [prefix, os.path.realpath(prefix)]
    for path in sorted({form for given in paths for form in (given, os.path.realpath(given))}):
        if path != "/" and not any(_within(path, folder) for folder in kept):
            kept.append(path)
    return [path for path in kept if path != prefix]


def _within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
