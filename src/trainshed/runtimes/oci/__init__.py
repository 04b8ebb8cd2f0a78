"""Users' own images: finding one, fetching it with skopeo, and unpacking it."""
