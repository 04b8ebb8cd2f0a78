"""The SageMaker API. Importing a module registers its operations."""

from trainshed.api.sagemaker import (
    endpoints,
    models,
    processing_jobs,
    runtime,
    tags,
    training_jobs,
    transform_jobs,
    tuning_jobs,
)
from trainshed.api.sagemaker.registry import service

__all__ = [
    "endpoints",
    "models",
    "processing_jobs",
    "runtime",
    "service",
    "tags",
    "training_jobs",
    "transform_jobs",
    "tuning_jobs",
]
