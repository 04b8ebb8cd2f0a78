"""Trainer keeps every checkpoint in the folder that becomes the artifact."""

# /// job
# image = "huggingface-pytorch-training:2.1-transformers4.36-gpu-py3"
# ///

from transformers import TrainingArguments

TrainingArguments("/opt/ml/model")  # finds: warning artifact-too-large
