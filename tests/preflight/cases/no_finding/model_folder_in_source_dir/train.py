"""The model's name is a folder in source_dir, so nothing is downloaded."""

# /// job
# image = "huggingface-pytorch-training:1.7-transformers4.6-gpu-py3"
# network_isolation = true
# ///

import transformers

transformers.AutoModel.from_pretrained("bert-base")
