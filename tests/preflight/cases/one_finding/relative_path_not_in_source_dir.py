"""A relative path points into source_dir, which lacks the file."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

open("data/train.csv")  # finds: warning input-path-wrong
