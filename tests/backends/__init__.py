"""A package, so that pytest ends its `scope="package"` fixtures after its last test."""
