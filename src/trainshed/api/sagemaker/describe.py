"""Describes what all stored resources have in common."""

from trainshed.aws_protocol.service import Reply
from trainshed.store.resources import Resource
from trainshed.util.timestamps import moment


def authorship(resource: Resource) -> Reply:
    """Returns the members that say who made a resource, and when."""
    return {
        "CreationTime": moment(resource.created),
        "LastModifiedTime": moment(resource.modified),
        "CreatedBy": {"UserProfileName": resource.owner},
    }
