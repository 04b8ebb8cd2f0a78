"""A script that is run directly can't import relative to itself."""

from .util import x  # finds: error missing-module
