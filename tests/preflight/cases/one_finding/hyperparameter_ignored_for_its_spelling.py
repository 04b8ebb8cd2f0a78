"""The script declares --batch-size, so it ignores batch_size."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# hyperparameters = { batch_size = "1" }
# ///

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size")
parser.parse_known_args()  # finds: warning bad-arguments
