"""An isolated job can't download a model from the Hugging Face Hub."""

# /// job
# image = "huggingface-pytorch-training:1.7-transformers4.6-gpu-py3"
# network_isolation = true
# ///

import transformers

transformers.AutoModel.from_pretrained("bert-base")  # finds: error network-unreachable
