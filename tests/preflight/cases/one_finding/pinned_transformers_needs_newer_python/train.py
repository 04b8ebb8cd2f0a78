"""The pinned transformers needs a newer Python than the image has."""

# /// job
# image = "pytorch-training:1.4.0-gpu-py3"
# ///
