"""The job's own package lacks the imported module."""

import a.c  # finds: error missing-module
