"""Turns a running attempt's events into state, logs and metrics."""
