"""The SageMaker API. Importing a module registers its operations."""

from trainshed.api.sagemaker import (
    endpoints,
    experiments,
    lineage,
    model_packages,
    models,
    processing_jobs,
    run_metrics,
    runtime,
    search,
    tags,
    training_jobs,
    transform_jobs,
    tuning_jobs,
)
from trainshed.api.sagemaker.registry import service

__all__ = [
    "endpoints",
    "experiments",
    "lineage",
    "model_packages",
    "models",
    "processing_jobs",
    "run_metrics",
    "runtime",
    "search",
    "service",
    "tags",
    "training_jobs",
    "transform_jobs",
    "tuning_jobs",
]
