"""The failing import is two modules deep in the job's own package."""

import a
