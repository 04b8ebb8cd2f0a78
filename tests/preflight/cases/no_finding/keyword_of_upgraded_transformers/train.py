"""The requirements upgrade transformers to a version that takes eval_strategy."""

# /// job
# image = "huggingface-pytorch-training:2.1-transformers4.36-gpu-py3"
# ///

from transformers import TrainingArguments

TrainingArguments("/tmp", eval_strategy="no")
