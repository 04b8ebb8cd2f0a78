"""Defines the commands, with a file for each command or closely related pair."""
