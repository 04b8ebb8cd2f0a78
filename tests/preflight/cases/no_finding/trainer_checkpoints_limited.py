"""save_total_limit keeps checkpoints from piling up."""

# /// job
# image = "huggingface-pytorch-training:2.1-transformers4.36-gpu-py3"
# ///

from transformers import TrainingArguments

TrainingArguments("/opt/ml/model", save_total_limit=1)
