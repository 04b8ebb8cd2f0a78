"""Follows a program's source with the job's own arguments, and records what it would do.

Whatever can't be worked out is `Unknown`, and whatever depends on that is recorded as unsure.
"""
