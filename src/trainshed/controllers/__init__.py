"""What is made of several jobs: endpoints and tuning jobs."""
