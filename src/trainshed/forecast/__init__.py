"""Predicts a full run's figures from runs on samples of its data. It does no I/O."""
