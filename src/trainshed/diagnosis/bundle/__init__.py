"""Makes a log short, and safe to share in a support bundle."""
