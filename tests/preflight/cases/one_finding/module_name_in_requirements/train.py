"""The requirements, saved on Windows, name a module instead of its package."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# bom = ["requirements.txt"]
# crlf = ["requirements.txt"]
# ///
