"""A transform job: files are cut into requests, and the replies put together in order."""
