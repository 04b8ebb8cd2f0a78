"""Libraries that don't fit each other, and names that the installed version lacks."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import msgspec
from packaging.version import Version

from trainshed.model.findings import Cause, Finding
from trainshed.preflight.checks.requirements import requirement_point
from trainshed.preflight.context import CheckContext, predict_failure
from trainshed.preflight.interpreter.facts import Call
from trainshed.preflight.packages import release_of

CAUSE = Cause.VERSION_MISMATCH
OLDEST_KNOWN, NEWEST_KNOWN = Version("4.0"), Version("5.27")
_ASKS_FIRST = r"version|signature|hasattr|fields"


class _Table(msgspec.Struct):
    torch_floors: dict[str, str]
    hard_torch_floors: dict[str, str]
    python_floors: dict[str, str]
    renames: dict[str, str]
    names: dict[str, dict[str, str]]
    keywords: dict[str, dict[str, str]]


def check(context: CheckContext) -> Iterator[Finding]:
    yield from _python_too_old(context)
    yield from _torch_too_old(context)
    yield from _names(context)
    for call in context.calls(*_table().keywords):
        if call.package == "transformers":
            yield from _keywords(context, call)


def _python_too_old(context: CheckContext) -> Iterator[Finding]:
    installed = context.job.installed
    for install in context.facts.installs:
        pins = [text for text in install.requirements if text.startswith("transformers==")]
        release = release_of("transformers", None, [install]) if pins else None
        floor = release and _floor(_table().python_floors, release.version)
        if installed and release and floor and floor.release > installed.python:
            yield from predict_failure(
                requirement_point(context, install, pins[0]),
                CAUSE,
                f"transformers {release.version} needs Python {floor}, and the image has "
                + "{}.{}".format(*installed.python),
                "choose a newer image, or an older transformers",
                raises=("CalledProcessError",),
                certain=install.from_index,
            )


def _torch_too_old(context: CheckContext) -> Iterator[Finding]:
    uses = [each for each in context.facts.imports if each.module.startswith("transformers")]
    if not uses:
        return
    transformers, torch = (
        release_of(name, context.job.installed, uses[0].installs)
        for name in ("transformers", "torch")
    )
    floor = transformers and _floor(_table().torch_floors, transformers.version)
    if not (transformers and torch and floor and _minor(torch.version) < floor):
        return
    models = (call for call in context.calls("from_pretrained") if "Model" in call.name)
    model = next((call for call in models if ".TF" not in call.name and call.point.sure), None)
    hard_floor = _floor(_table().hard_torch_floors, transformers.version)
    disabled = bool(model and hard_floor and _minor(torch.version) < hard_floor)
    yield from predict_failure(
        model.point if model and disabled else uses[0].point,
        CAUSE,
        f"transformers {transformers.version} needs PyTorch {floor}, and the job has "
        f"{torch.version}",
        "choose an image with a newer PyTorch, or leave transformers at the image's own version",
        raises=("ImportError",),
        # Installing transformers with its extras may bring a newer PyTorch.
        certain=disabled
        and transformers.certain
        and not any(
            len(each.requirements) > 1 or "[" in "".join(each.requirements)
            for each in uses[0].installs
        ),
    )


def _names(context: CheckContext) -> Iterator[Finding]:
    for each in context.facts.imports:
        imported = [each.module, *(f"{each.module}.{name}" for name in each.names)]
        for package, ranges in _table().names.items():
            spans = _spans(ranges)
            for name in (n for n in spans if any(f"{i}.".startswith(f"{n}.") for i in imported)):
                release = release_of(package, context.job.installed, each.installs)
                if release and (why := _outside(spans[name], release.version)):
                    yield from predict_failure(
                        each.point,
                        CAUSE,
                        f"{package} {release.version} has no {name}: {why}",
                        _fix(name, package),
                        raises=("ImportError", "ModuleNotFoundError"),
                        topic=_ASKS_FIRST,
                        certain=release.certain and not each.path_changed,
                    )


def _keywords(context: CheckContext, call: Call) -> Iterator[Finding]:
    release, tables = release_of("transformers", context.job.installed, call.installs), _table()
    if release is None or release.version < OLDEST_KNOWN:
        return
    spans = _spans(tables.keywords[call.function])
    if call.function.startswith("Seq2Seq"):
        spans |= _spans(tables.keywords["TrainingArguments"])
    for name in call.arguments.named:
        why, fix = _outside(spans.get(name, ".."), release.version), _fix(name, "transformers")
        if name not in spans and _minor(release.version) <= NEWEST_KNOWN:
            near = get_close_matches(name, spans, 1, 0.75)
            why, fix = "no version has it", f"use {near[0]}" if near else "remove it"
        if why:
            yield from predict_failure(
                call.point,
                CAUSE if name in spans else Cause.BAD_ARGUMENTS,
                f"{call.function} in transformers {release.version} doesn't take {name}: {why}",
                fix,
                raises=("TypeError",),
                topic=_ASKS_FIRST,
                certain=release.certain and not release.version.is_devrelease,
            )


def _fix(name: str, package: str) -> str:
    renames = _table().renames
    other = renames.get(name) or next((old for old in renames if renames[old] == name), None)
    return f"{f'use {other}' if other else 'do without it'}, or pin {package} in requirements.txt"


def _outside(span: str, version: Version) -> str | None:
    since, _, until = span.partition("..")
    if since and _minor(version) < Version(since):
        return f"it came in {since}"
    return f"it was removed in {until}" if until and _minor(version) >= Version(until) else None


def _spans(ranges: Mapping[str, str]) -> dict[str, str]:
    return {name: span for span, names in ranges.items() for name in names.split()}


def _floor(floors: Mapping[str, str], version: Version) -> Version | None:
    reached = (Version(floor) for since, floor in floors.items() if version >= Version(since))
    return max(reached, default=None)


def _minor(version: Version) -> Version:
    return Version(f"{version.major}.{version.minor}")


@cache
def _table() -> _Table:
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=_Table)
