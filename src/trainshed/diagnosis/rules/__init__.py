"""Holds a file for each cause. Each defines RULE, and nothing else needs to know of it."""
