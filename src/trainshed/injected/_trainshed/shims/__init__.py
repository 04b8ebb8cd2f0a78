"""Replaces the modules of AWS's images. `modules/` is on sys.path, and `impl/` has the code."""
