"""The model server that stands in for AWS's framework inference containers."""
