"""The hyperparameter's value isn't one of the choices."""

# /// job
# hyperparameters = { optim = '"c"' }
# ///

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--optim", choices=["a", "b"])  # finds: error bad-arguments
parser.parse_args()
