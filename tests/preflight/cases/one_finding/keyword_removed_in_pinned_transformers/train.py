"""The pinned transformers 5.0 no longer takes no_cuda."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

from transformers import TrainingArguments

TrainingArguments(no_cuda=True)  # finds: error version-mismatch
