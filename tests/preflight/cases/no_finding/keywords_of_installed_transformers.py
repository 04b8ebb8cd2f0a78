"""transformers 4.36 takes these keywords, and the instance has a GPU."""

# /// job
# image = "huggingface-pytorch-training:2.1-transformers4.36-gpu-py3"
# instance_type = "ml.p3.2xlarge"
# ///

from transformers import TrainingArguments

TrainingArguments("/tmp", evaluation_strategy="no", fp16=True)
