"""Finds a user's own image, fetches it with skopeo, and unpacks it."""
