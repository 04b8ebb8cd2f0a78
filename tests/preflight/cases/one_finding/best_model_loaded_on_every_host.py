"""In transformers 4.6 every host loads a checkpoint that only the first one saved."""

# /// job
# image = "huggingface-pytorch-training:1.7-transformers4.6-gpu-py3"
# instance_count = 2
# hyperparameters = { sagemaker_distributed_dataparallel_enabled = "true" }
# ///

from transformers import TrainingArguments

TrainingArguments("/tmp", load_best_model_at_end=True)  # finds: warning checkpoint-missing
