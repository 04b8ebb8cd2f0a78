"""Lists a job's input channels and stages them in its workspace."""
