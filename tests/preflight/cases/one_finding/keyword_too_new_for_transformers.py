"""transformers 4.36 doesn't take eval_strategy yet, even through **."""

# /// job
# image = "huggingface-pytorch-training:2.1-transformers4.36-gpu-py3"
# ///

from transformers import TrainingArguments

TrainingArguments(**{"eval_strategy": "no"})  # finds: error version-mismatch
