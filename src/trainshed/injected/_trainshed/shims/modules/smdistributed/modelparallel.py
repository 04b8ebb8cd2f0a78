raise ImportError(
    "smdistributed.modelparallel is closed software that runs only on AWS. "
    "Use torch_distributed with PyTorch's own FSDP instead."
)
