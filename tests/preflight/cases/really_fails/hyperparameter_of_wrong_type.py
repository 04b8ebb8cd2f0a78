"""int() refuses the hyperparameter's value."""

# /// job
# hyperparameters = { steps = "1e3" }
# ///

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int)  # finds: error bad-arguments
parser.parse_args()
