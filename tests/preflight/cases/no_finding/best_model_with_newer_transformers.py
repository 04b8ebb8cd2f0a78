"""transformers 4.11 looks for the checkpoint before it loads it."""

# /// job
# image = "huggingface-pytorch-training:1.9-transformers4.11-gpu-py3"
# instance_count = 2
# hyperparameters = { sagemaker_distributed_dataparallel_enabled = "true" }
# ///

from transformers import TrainingArguments

TrainingArguments("/tmp", load_best_model_at_end=True)
