"""Manages the resources that are made of several jobs: endpoints and tuning jobs."""
