"""S3. Importing a module of handlers registers them."""

from trainshed.api.s3 import buckets, copies, listings, multipart, reads, tagging, writes
from trainshed.api.s3.router import service

__all__ = ["buckets", "copies", "listings", "multipart", "reads", "service", "tagging", "writes"]
