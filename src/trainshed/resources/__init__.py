"""SageMaker resources that are only stored: experiments and the model registry."""
