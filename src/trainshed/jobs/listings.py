"""A job's objects, listed once for all the steps that need them."""

from functools import cache
from typing import BinaryIO

from trainshed.jobs import inputs
from trainshed.jobs.errors import BadRequest
from trainshed.jobs.inputs import Item
from trainshed.jobs.sampling import Sampler
from trainshed.model.spec import Channel, JobSpec, S3Location, S3Source
from trainshed.store.object_types import NoSuchBucket, NoSuchKey, ObjectFile
from trainshed.store.objects import ObjectStore


class Listings:
    def __init__(self, objects: ObjectStore, spec: JobSpec) -> None:
        self.objects = objects
        self.spec = spec
        self._items: dict[str, list[Item]] = {}
        self.sampler = cache(self._sampler)

    def items(self, channel: Channel) -> list[Item]:
        """Raises BadRequest. A file system's channel has none."""
        if channel.name not in self._items and isinstance(channel.source, S3Source):
            self._items[channel.name] = inputs.channel_items(self.objects, channel, channel.source)
        return self._items.get(channel.name, [])

    def for_job(self, channel: Channel) -> list[Item]:
        trial = self.spec.trial
        return self.sampler().take(channel.name, trial) if trial else self.items(channel)

    def code_object(self) -> ObjectFile | None:
        uri = self.spec.code or ""
        if not uri.startswith("s3://"):
            return None
        try:
            return inputs.object_file(self.objects, S3Location.parse(uri))
        except (ValueError, NoSuchBucket, NoSuchKey) as error:
            missing = "bucket" if isinstance(error, NoSuchBucket) else "key"
            raise BadRequest(
                f"The source archive {uri} (sagemaker_submit_directory) doesn't exist: there is "
                f"no such {missing}. Upload it there, or give source_dir as a local folder."
            ) from None

    def open(self, stored: ObjectFile) -> BinaryIO:
        try:
            return self.objects.open(stored.bucket, stored.key)[1]
        except (NoSuchBucket, NoSuchKey):
            uri = S3Location(stored.bucket, stored.key)
            raise BadRequest(f"{uri} was deleted while the job was starting.") from None

    def _sampler(self) -> Sampler:
        return Sampler({each.name: self.items(each) for each in self.spec.channels}, self.open)
