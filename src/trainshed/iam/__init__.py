"""Evaluates IAM policies to decide what a role may do. It does no I/O."""
