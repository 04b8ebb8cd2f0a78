"""A host's first process, which does the work of a SageMaker image's entry point."""
