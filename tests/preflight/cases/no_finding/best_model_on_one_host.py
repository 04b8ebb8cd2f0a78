"""A single host has the checkpoint that it saved."""

# /// job
# image = "huggingface-pytorch-training:1.7-transformers4.6-gpu-py3"
# ///

from transformers import TrainingArguments

TrainingArguments("/tmp", load_best_model_at_end=True)
