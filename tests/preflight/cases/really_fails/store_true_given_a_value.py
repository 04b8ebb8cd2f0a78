"""A hyperparameter always has a value, which a store_true flag can't take."""

# /// job
# hyperparameters = { amp = "true" }
# ///

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--amp", action="store_true")
parser.parse_args()  # finds: error bad-arguments
