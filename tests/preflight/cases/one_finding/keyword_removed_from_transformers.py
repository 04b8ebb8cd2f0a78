"""transformers 4.56 no longer takes evaluation_strategy."""

# /// job
# image = "huggingface-pytorch-training:2.8-transformers4.56-gpu-py3"
# ///

from transformers import TrainingArguments

TrainingArguments(evaluation_strategy="no")  # finds: error version-mismatch
