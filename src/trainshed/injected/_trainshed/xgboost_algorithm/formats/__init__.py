"""A reader for each content type. Each names the place and cause of what it can't read."""
