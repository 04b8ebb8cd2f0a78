"""A local folder as a read-only bucket. Links that lead out of it aren't followed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from trainshed.store.object_types import Progress, StoredObject, unwatched
from trainshed.upstream.source import UpstreamFailed, described


class Folder:
    def __init__(self, bucket: str, path: str) -> None:
        self._bucket = bucket
        self._root = Path(path).expanduser().resolve()
        if not (os.path.isabs(os.path.expanduser(path)) and self._root.is_dir()):
            raise UpstreamFailed(
                f"config.toml says that the bucket {bucket} is {path}, which isn't the absolute "
                "path of a folder."
            )

    def find(self, key: str) -> StoredObject | None:
        with suppress(OSError, ValueError, RuntimeError):
            path = (self._root / key).resolve()
            plain = not {"", ".", ".."} & set(key.split("/"))
            if plain and path.is_relative_to(self._root) and path.is_file():
                status = path.stat()
                # With a part count, so that clients don't take it for the content's MD5.
                etag = f"{status.st_mtime_ns % 2**64:016x}{status.st_size:016x}-1"
                modified = datetime.fromtimestamp(status.st_mtime, UTC)
                return described(self._bucket, key, status.st_size, etag, modified)
        return None

    def browse(self, prefix: str, delimiter: str, after: str) -> Iterator[StoredObject | str]:
        last = after
        for key in self._keys("", prefix, after):
            cut = key.find(delimiter, len(prefix)) if delimiter else -1
            name = key if cut < 0 else key[: cut + len(delimiter)]
            if name > last and (stored := self.find(key)):
                last = name
                yield stored if cut < 0 else name

    def open(self, stored: StoredObject) -> BinaryIO:
        try:
            return self.file(stored).open("rb", buffering=0)
        except OSError as error:
            raise UpstreamFailed(f"Can't read {error.filename}: {error.strerror}.") from None

    def file(self, stored: StoredObject, progress: Progress = unwatched) -> Path:
        return (self._root / stored.key).resolve()

    def _keys(self, folder: str, prefix: str, after: str) -> Iterator[str]:
        try:
            with os.scandir(self._root / folder) as entries:
                names = [e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries]
        except OSError as error:
            raise UpstreamFailed(f"Can't list {error.filename}: {error.strerror}.") from None
        for path in sorted(folder + name for name in names):
            if path != path.encode(errors="replace").decode():
                if path.startswith(prefix):
                    raise UpstreamFailed(
                        f"The name {os.fsencode(self._root / path)!r} isn't UTF-8, so it can't be "
                        "a key. Rename it."
                    )
            elif not path.endswith("/"):
                yield from [path] if path.startswith(prefix) else []
            elif path.startswith(prefix[: len(path)]) and path >= after[: len(path)]:
                yield from self._keys(path, prefix, after)
