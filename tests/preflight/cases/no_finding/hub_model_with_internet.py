"""A job with internet can download from the Hugging Face Hub."""

# /// job
# image = "huggingface-pytorch-training:1.7-transformers4.6-gpu-py3"
# ///

import transformers

transformers.AutoModel.from_pretrained("bert-base")
