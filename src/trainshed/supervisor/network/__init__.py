"""Connects a job's hosts to each other and to the outside."""
