"""Channels and files that the script expects and the job doesn't have."""

from collections.abc import Iterator
from difflib import get_close_matches
from posixpath import basename, dirname

from trainshed.model.findings import Cause, Finding
from trainshed.model.spec import DATA_ROOT, S3Source
from trainshed.preflight.case import Case, failure, listed, risk
from trainshed.preflight.files import Tree
from trainshed.preflight.tracing.effects import only_reads
from trainshed.preflight.tracing.facts import Call
from trainshed.preflight.tracing.values import HOLE, Absent

CAUSE = Cause.INPUT_PATH_WRONG
_NOT_FOUND = ("FileNotFoundError", "OSError", "IOError", "EnvironmentError")
_ASKS_FIRST = r"exist|is_?(file|dir)|listdir|glob|environ|getenv|channel"
# These fail on a path that isn't there. Others find nothing, or take it for something else.
_STRICT = {
    *("open", "read_csv", "read_parquet", "read_json", "read_table", "read_pickle", "read_text"),
    *("read_bytes", "listdir", "scandir", "load_from_disk", "ImageFolder", "load"),
}
_STRICT_PACKAGES = {
    *("open", "os", "pathlib", "pandas", "numpy", "torch", "torchvision", "datasets", "joblib"),
    *("gzip", "io", "tarfile", "PIL"),
}


def check(case: Case) -> Iterator[Finding]:
    for missing in case.trace.missing_variables:
        if missing.name.startswith("SM_CHANNEL_"):
            summary, fix = _no_channel(case, missing.name)
            raises = ("KeyError", "LookupError")
            yield from failure(missing.site, CAUSE, summary, fix, raises=raises, topic=_ASKS_FIRST)
    for call in case.trace.calls:
        first = call.arguments.get(0)
        if isinstance(first, Absent) and first.variable.startswith("SM_CHANNEL_"):
            yield from _none_as_path(case, call, first.variable)
        elif call.path and call.path_exists is False and only_reads(call):
            yield from _not_there(case, call, call.path)
        elif call.path_exists and call.function in ("read_csv", "read_json") and _is_strict(call):
            yield from _folder_as_file(case, call, call.path or "")
    yield from _whole_buckets(case)


def _no_channel(case: Case, variable: str) -> tuple[str, str]:
    name = variable.removeprefix("SM_CHANNEL_").lower()
    return f"{variable} isn't set, because the job has no such channel", _add_channel(case, name)


def _add_channel(case: Case, name: str) -> str:
    names = listed(sorted(case.prospect.channels))
    return f'pass it, as in fit({{"{name}": ...}}), or read one that the job has ({names})'


def _none_as_path(case: Case, call: Call, variable: str) -> Iterator[Finding]:
    if call.name == "os.path.join" or (only_reads(call) and call.function != "listdir"):
        summary, fix = _no_channel(case, variable)
        yield from failure(
            call.site,
            CAUSE,
            summary,
            fix,
            raises=("TypeError", "ValueError"),
            topic=_ASKS_FIRST,
            certain=call.name == "os.path.join" or _is_strict(call),
            evidence=["so the path here is None"],
        )


def _not_there(case: Case, call: Call, path: str) -> Iterator[Finding]:
    channel, _, inner = path.removeprefix(f"{DATA_ROOT}/").partition("/")
    root = case.launch.root if case.launch else HOLE
    shown = path.replace(HOLE, "*")
    evidence: list[str] = []
    if path.startswith(f"{root}/"):
        if not _is_strict(call) or (call.function == "load" and call.package == "datasets"):
            return
        summary = f"{shown.removeprefix(f'{root}/')} isn't in source_dir, where the script runs"
        fix = "read it from a channel, as os.environ['SM_CHANNEL_...'] names it, or ship it"
    elif tree := case.prospect.channels.get(channel):
        summary = f'the channel "{channel}" has no {shown.removeprefix(f"{DATA_ROOT}/{channel}/")}'
        evidence, fix = _what_is_there(tree, f"{DATA_ROOT}/{channel}", inner)
    else:
        summary = f'{shown} doesn\'t exist, because the job has no channel "{channel}"'
        fix = _add_channel(case, channel)
    yield from failure(
        call.site,
        CAUSE,
        summary,
        fix,
        raises=_NOT_FOUND,
        topic=_ASKS_FIRST,
        # Libraries put files of their own where the script runs.
        certain=_is_strict(call) and not path.startswith(f"{root}/"),
        evidence=evidence,
    )


def _folder_as_file(case: Case, call: Call, path: str) -> Iterator[Finding]:
    if tree := case.prospect.channels.get(path.removeprefix(f"{DATA_ROOT}/")):
        entries = tree.entries("")
        yield from failure(
            call.site,
            CAUSE,
            f"{call.function} takes a file, and {path} is the channel's folder",
            f"add the file's name, as in {path}/{entries[0]}",
            raises=("IsADirectoryError", *_NOT_FOUND),
            topic=_ASKS_FIRST,
        )


def _is_strict(call: Call) -> bool:
    return call.function in _STRICT and call.package in _STRICT_PACKAGES


def _what_is_there(tree: Tree, root: str, wanted: str) -> tuple[list[str], str]:
    folder = dirname(wanted)
    while folder not in tree.folders:
        folder = dirname(folder)
    entries = tree.entries(folder)
    same = [path for path in tree.sizes if basename(path).lower() == basename(wanted).lower()]
    near = [f"{folder}/{n}".lstrip("/") for n in get_close_matches(basename(wanted), entries[:500])]
    similar = next(iter([*same, *near]), None)
    fix = f"use {root}/{similar}, which exists" if similar else "correct the path, or the S3 URI"
    return [f"{root}/{folder}".rstrip("/") + f" holds {listed(entries)}"], fix


def _whole_buckets(case: Case) -> Iterator[Finding]:
    roots: dict[str, list[str]] = {}
    for channel in case.prospect.spec.channels:
        if isinstance(channel.source, S3Source) and not channel.source.location.key:
            roots.setdefault(channel.source.location.bucket, []).append(f'"{channel.name}"')
    for bucket, names in roots.items():
        yield risk(
            None,
            CAUSE,
            f"the whole of s3://{bucket}/ goes into the channel {' and into '.join(names)}",
            f"give each channel a folder of its own, such as s3://{bucket}/train/",
            "that includes any code, checkpoints and models that earlier jobs left there",
        )
