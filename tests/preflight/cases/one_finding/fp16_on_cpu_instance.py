"""transformers 4.36 refuses fp16 without a GPU."""

# /// job
# image = "huggingface-pytorch-training:2.1-transformers4.36-gpu-py3"
# ///

from transformers import TrainingArguments

TrainingArguments("/tmp", fp16=True)  # finds: error gpu-unavailable
