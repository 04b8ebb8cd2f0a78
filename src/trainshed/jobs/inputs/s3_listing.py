"""Lists a job's objects once, for all the steps that need them."""

from functools import cache
from typing import BinaryIO

from trainshed.core.errors import BadRequest
from trainshed.core.findings import Cause
from trainshed.core.spec import Channel, JobSpec, S3DataType, S3Location, S3Source
from trainshed.jobs.execution_role import ExecutionRole
from trainshed.jobs.inputs import channels
from trainshed.jobs.inputs.channels import Item
from trainshed.jobs.inputs.sampling import Sampler
from trainshed.store.objects.types import NoSuchBucket, NoSuchKey, ObjectFile
from trainshed.store.store import Store


class Listings:
    """Lists and opens a job's inputs, with the permissions of its execution role."""

    def __init__(self, store: Store, spec: JobSpec) -> None:
        self.objects = store.objects
        self.execution_role = ExecutionRole(store, spec)
        self.spec = spec
        self._items: dict[str, list[Item]] = {}
        self.sampler = cache(self._sampler)

    def items(self, channel: Channel) -> list[Item]:
        """Returns all of a channel's items. A file system's channel has none.

        It raises UserError if they are missing or forbidden.
        """
        if channel.name not in self._items and isinstance(source := channel.source, S3Source):
            items = channels.channel_items(self.objects, channel, source)
            if source.s3_data_type is S3DataType.PREFIX:
                self.execution_role.list(source.location)
            else:
                self.execution_role.read([channels.object_file(self.objects, source.location)])
            self._items[channel.name] = self._readable(items)
        return self._items.get(channel.name, [])

    def for_job(self, channel: Channel) -> list[Item]:
        """Returns the items that the job gets: all, or a share for a forecast's sample run."""
        sample_run = self.spec.sample_run
        return self.sampler().take(channel.name, sample_run) if sample_run else self.items(channel)

    def checkpoints(self) -> list[Item]:
        """Lists the checkpoints to restore before the job starts."""
        folder = next((each for each in self.spec.synced_folders if each.checkpoints), None)
        if folder is None:
            return []
        self.execution_role.list(folder.destination)
        found = channels.items_under(self.objects, folder.destination, whole_folder=True)
        return self._readable(channels.as_files(found, "CheckpointConfig.S3Uri"))

    def code_object(self) -> ObjectFile | None:
        """Returns the job's source archive, or None if its code isn't in S3."""
        uri = self.spec.source_uri or ""
        if not uri.startswith("s3://"):
            return None
        try:
            stored = channels.object_file(self.objects, S3Location.parse(uri))
        except (ValueError, NoSuchBucket, NoSuchKey) as error:
            missing = "bucket" if isinstance(error, NoSuchBucket) else "key"
            raise BadRequest(
                f"The source archive {uri} (sagemaker_submit_directory) doesn't exist: there is "
                f"no such {missing}",
                fix="Upload it there, or give source_dir as a local folder.",
                cause=Cause.S3_OBJECT_MISSING,
            ) from None
        self.execution_role.read([stored])
        return stored

    def open(self, stored: ObjectFile) -> BinaryIO:
        try:
            return self.objects.open(stored.bucket, stored.key)[1]
        except (NoSuchBucket, NoSuchKey):
            uri = S3Location(stored.bucket, stored.key)
            summary = f"{uri} was deleted while the job was starting."
            raise BadRequest(summary, cause=Cause.S3_OBJECT_MISSING) from None

    def _readable(self, items: list[Item]) -> list[Item]:
        self.execution_role.read(p for item in items for p in item.parts if not isinstance(p, str))
        return items

    def _sampler(self) -> Sampler:
        return Sampler({each.name: self.items(each) for each in self.spec.channels}, self.open)
