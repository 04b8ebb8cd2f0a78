"""The pinned transformers needs a newer PyTorch than the image has."""

# /// job
# image = "pytorch-training:1.4.0-gpu-py3"
# ///

import transformers  # finds: warning version-mismatch
