"""Buckets that stand for a real S3 bucket or a local folder."""
