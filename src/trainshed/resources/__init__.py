"""SageMaker resources that start no jobs: models, experiments and the model registry."""
