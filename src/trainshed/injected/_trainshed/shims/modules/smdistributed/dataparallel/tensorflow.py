raise ImportError(
    "trainshed has smdistributed.dataparallel for PyTorch only. "
    "With TensorFlow, use the multi_worker_mirrored_strategy distribution."
)
