"""Nothing provides the imported module."""

import os

import absent  # finds: error missing-module
