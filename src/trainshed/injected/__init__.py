"""Code that runs in other interpreters, which have this folder on their path."""
