"""The model's name is the output folder of this same script."""

# /// job
# image = "huggingface-pytorch-training:1.7-transformers4.6-gpu-py3"
# network_isolation = true
# ///

from transformers import TrainingArguments

TrainingArguments("results")
import transformers

transformers.AutoModel.from_pretrained("results")
