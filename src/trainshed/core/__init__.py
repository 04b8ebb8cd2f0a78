"""Defines the plain data that every other layer shares."""
