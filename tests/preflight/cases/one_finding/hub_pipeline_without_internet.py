"""An isolated job can't download a pipeline's model."""

# /// job
# image = "huggingface-pytorch-training:1.7-transformers4.6-gpu-py3"
# network_isolation = true
# ///

import transformers

transformers.pipeline("ner", model="bert-base")  # finds: error network-unreachable
