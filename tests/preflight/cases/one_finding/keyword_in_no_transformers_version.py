"""No version of TrainingArguments takes epochs."""

# /// job
# image = "huggingface-pytorch-training:2.1-transformers4.36-gpu-py3"
# ///

from transformers import TrainingArguments

TrainingArguments(epochs=1)  # finds: error bad-arguments
