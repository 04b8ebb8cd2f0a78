"""A store_true flag is switched on by any hyperparameter of its name."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# hyperparameters = { amp = '""' }
# ///

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--amp", action="store_true")
parser.parse_args()  # finds: warning bad-arguments
