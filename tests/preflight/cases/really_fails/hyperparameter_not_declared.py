"""The parser doesn't know the hyperparameter."""

# /// job
# hyperparameters = { epochs = "1" }
# ///

import argparse

parser = argparse.ArgumentParser()
parser.parse_args()  # finds: error bad-arguments
