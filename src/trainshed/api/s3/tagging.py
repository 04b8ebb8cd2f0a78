"""Tags on buckets and objects."""

from typing import Any

from trainshed.api.s3.attributes import MAX_OBJECT_TAGS, checked_tags
from trainshed.api.s3.integrity import DIGEST_PARAMETERS, check_document
from trainshed.api.s3.router import operation
from trainshed.aws_protocol.errors import AwsError
from trainshed.aws_protocol.service import Reply, Request
from trainshed.store.objects.objects import ObjectStore

MAX_BUCKET_TAGS = 50


@operation("GetBucketTagging")
def get_bucket_tagging(request: Request, store: ObjectStore) -> Reply:
    tags = store.buckets.get(request["Bucket"]).tags
    if not tags:
        raise AwsError("NoSuchTagSet", "The TagSet does not exist", 404)
    return _tag_set(tags)


@operation("PutBucketTagging", "Tagging", *DIGEST_PARAMETERS)
def put_bucket_tagging(request: Request, store: ObjectStore) -> Reply:
    check_document(request)
    tags = read_tag_set(request["Tagging"]["TagSet"], MAX_BUCKET_TAGS)
    store.buckets.set_tags(request["Bucket"], tags)
    return {}


@operation("DeleteBucketTagging")
def delete_bucket_tagging(request: Request, store: ObjectStore) -> Reply:
    store.buckets.set_tags(request["Bucket"], {})
    return {}


@operation("GetObjectTagging")
def get_object_tagging(request: Request, store: ObjectStore) -> Reply:
    return _tag_set(store.head(request["Bucket"], request["Key"]).attributes.tags)


@operation("PutObjectTagging", "Tagging", *DIGEST_PARAMETERS)
def put_object_tagging(request: Request, store: ObjectStore) -> Reply:
    check_document(request)
    tags = read_tag_set(request["Tagging"]["TagSet"], MAX_OBJECT_TAGS)
    store.set_tags(request["Bucket"], request["Key"], tags)
    return {}


@operation("DeleteObjectTagging")
def delete_object_tagging(request: Request, store: ObjectStore) -> Reply:
    store.set_tags(request["Bucket"], request["Key"], {})
    return {}


def read_tag_set(tag_set: list[dict[str, Any]], limit: int) -> dict[str, str]:
    return checked_tags(((tag["Key"], tag["Value"]) for tag in tag_set), limit)


def _tag_set(tags: dict[str, str]) -> Reply:
    return {"TagSet": [{"Key": key, "Value": value} for key, value in sorted(tags.items())]}
