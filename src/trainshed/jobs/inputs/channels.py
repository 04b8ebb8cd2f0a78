"""Lists the objects that a channel holds, and where in its folder each one goes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from trainshed.config import Config
from trainshed.core.aws_buckets import advice_on_missing
from trainshed.core.errors import BadRequest, UserError
from trainshed.core.findings import Cause
from trainshed.core.spec import (
    Channel,
    FileSystemSource,
    InputMode,
    S3DataType,
    S3Location,
    S3Source,
)
from trainshed.jobs.inputs import manifests
from trainshed.store.objects.objects import ObjectStore, as_file
from trainshed.store.objects.types import NoSuchBucket, NoSuchKey, ObjectFile
from trainshed.util.units import MIB, format_size

MAX_MANIFEST_BYTES = 256 * MIB
MAX_NAME_BYTES = 255
_ENTRIES_AT_ONCE = 1000

_Entry = tuple[str, Sequence[S3Location | str]]  # of a manifest: its path, and its parts


class Item(Struct, frozen=True, gc=False):
    """What sharding and shuffling move as one: a file, or a line of an augmented manifest.

    A channel may have millions, so nothing in one is left for the cycle collector to walk.
    """

    path: str
    parts: tuple[ObjectFile | str, ...]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts if not isinstance(part, str))


def channel_items(objects: ObjectStore, channel: Channel, source: S3Source) -> list[Item]:
    """Lists a channel's items. Raises BadRequest if it has none, or its manifest is bad."""
    if source.s3_data_type is S3DataType.PREFIX:
        items = items_under(objects, source.location, channel.mode is InputMode.FAST_FILE)
        if not items:
            raise _nothing_found(objects, channel, source.location)
    else:
        try:
            items = _listed_items(objects, source)
        except UserError as error:
            field = f'InputDataConfig, channel "{channel.name}"'
            context = f"{field}: the manifest {source.location} can't be used"
            raise BadRequest.of(error.problem.within(context)) from None
    if channel.mode is InputMode.PIPE:
        return items
    return as_files(items, f'InputDataConfig, channel "{channel.name}"')


def items_under(objects: ObjectStore, prefix: S3Location, whole_folder: bool) -> list[Item]:
    """Lists the objects under a prefix, each with its path in the channel's folder.

    S3 prefixes are plain text: `data/train` also matches `data/train-2/a`, unless `whole_folder`.
    """
    folder = prefix.key if prefix.key.endswith("/") or not prefix.key else f"{prefix.key}/"
    parent = prefix.key[: prefix.key.rfind("/") + 1]
    return [
        Item(
            stored.key.removeprefix(folder if stored.key.startswith(folder) else parent), (stored,)
        )
        for stored in objects.files(prefix.bucket, folder if whole_folder else prefix.key)
        if not stored.key.endswith("/")  # the console's way to show an empty folder
    ]


def object_file(objects: ObjectStore, location: S3Location) -> ObjectFile:
    return as_file(objects.head(location.bucket, location.key))


def as_files(items: Iterable[Item], field: str) -> list[Item]:
    """Gives each item a path that stays inside the folder and is its alone."""
    placed: dict[str, Item] = {}
    folders: set[str] = set()

    def refuse(item: Item, problem: str) -> BadRequest:
        return BadRequest(f"{field}: {_uri(item)} can't become a file: {problem}.")

    for item in items:
        names = [name for name in item.path.split("/") if name not in ("", ".")]
        if ".." in names:
            raise refuse(item, 'its key has "..", which would leave the folder')
        if not names or "\0" in item.path:
            raise refuse(item, "its key gives no valid file name")
        if len(item.path) > 63 and max(len(name.encode()) for name in names) > MAX_NAME_BYTES:
            raise refuse(item, f"a part of its key is longer than {MAX_NAME_BYTES} bytes")
        path = "/".join(names)
        other = placed.setdefault(path, item if path == item.path else Item(path, item.parts))
        if other.parts is not item.parts and _uri(other) != _uri(item):
            raise refuse(item, f"{_uri(other)} has the same path, {path}")
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    if clashes := folders & placed.keys():
        raise refuse(placed[min(clashes)], "other keys need a folder of that name")
    return list(placed.values())


def file_system_folder(channel: Channel, source: FileSystemSource, config: Config) -> Path:
    """Returns the local folder that stands for a channel on EFS or FSx."""
    field = f'InputDataConfig, channel "{channel.name}"'
    if source.id not in config.file_systems:
        raise BadRequest(
            f"{field}: no local folder stands for {source.id}",
            fix="Add these lines to config.toml:\n"
            f'[file_systems."{source.id}"]\npath = "/path/to/folder"',
        )
    root = Path(config.file_systems[source.id].path).expanduser().resolve()
    folder = (root / source.directory.replace("\0", "").lstrip("/")).resolve()
    if not (folder.is_relative_to(root) and folder.is_dir()):
        raise BadRequest(f"{field}: DirectoryPath {source.directory} is not a folder in {root}.")
    return folder


def _listed_items(objects: ObjectStore, source: S3Source) -> list[Item]:
    text = _read_manifest(objects, source.location)
    entries: Iterator[_Entry]
    if source.s3_data_type is S3DataType.MANIFEST:
        entries = ((key, (location,)) for location, key in manifests.parse_manifest(text))
    else:
        lines = manifests.parse_augmented_manifest(text, source.attributes)
        entries = (("", parts) for parts in lines)
    items: list[Item] = []
    while batch := list(islice(entries, _ENTRIES_AT_ONCE)):
        items += _look_up(objects, batch)
    if not items:
        raise UserError("it lists no objects")
    return items


def _look_up(objects: ObjectStore, entries: list[_Entry]) -> list[Item]:
    """Returns the entries with a file for each location. Raises UserError if one is missing."""
    keys: dict[str, list[str]] = {}
    for _, parts in entries:
        for part in parts:
            if not isinstance(part, str):
                keys.setdefault(part.bucket, []).append(part.key)
    found = {
        bucket: {file.key: file for file in objects.find_files(bucket, wanted)}
        for bucket, wanted in keys.items()
    }

    def file_at(location: S3Location) -> ObjectFile:
        if file := found[location.bucket].get(location.key):
            return file
        raise UserError(f"it lists {location}, which doesn't exist", cause=Cause.S3_OBJECT_MISSING)

    return [
        Item(path, tuple([part if isinstance(part, str) else file_at(part) for part in parts]))
        for path, parts in entries
    ]


def _read_manifest(objects: ObjectStore, location: S3Location) -> str:
    try:
        stored, file = objects.open(location.bucket, location.key)
    except (NoSuchBucket, NoSuchKey):
        raise UserError("there is no such object", cause=Cause.S3_OBJECT_MISSING) from None
    with file:
        if stored.size > MAX_MANIFEST_BYTES:
            raise UserError(f"it is larger than {format_size(MAX_MANIFEST_BYTES)}")
        try:
            return file.read().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise UserError(f"it is not UTF-8 text (byte {error.start})") from None


def _nothing_found(objects: ObjectStore, channel: Channel, prefix: S3Location) -> BadRequest:
    """Makes the error for an empty channel, with the likeliest reason as its fix."""
    if not objects.has_bucket(prefix.bucket):
        advice = advice_on_missing(prefix.bucket) or (
            "The bucket doesn't exist in trainshed, which has its own S3. To read a real one, name "
            "it under [buckets] in config.toml."
        )
    elif items_under(objects, prefix, whole_folder=False):
        advice = "FastFile mode takes a whole folder, not a file or the start of a name."
    else:
        advice = "Upload the data first."
        try:
            for length in range(max(len(prefix.key) - 1, 0), -1, -1):
                if nearest := next(objects.scan(prefix.bucket, prefix.key[:length]), None):
                    advice = f"The nearest key is {nearest.key}."
                    break
        except NoSuchBucket:
            advice = "The upstream that config.toml names for the bucket has none of that name."
        except UserError:
            pass  # something outside the channel can't be listed, so there is no hint
    return BadRequest(
        f'No S3 objects found under S3 URL "{prefix}" given in input data source of channel '
        f'"{channel.name}"',
        fix=advice,
        cause=Cause.S3_OBJECT_MISSING,
    )


def _uri(item: Item) -> str:
    first = item.parts[0]
    return first if isinstance(first, str) else f"s3://{first.bucket}/{first.key}"
