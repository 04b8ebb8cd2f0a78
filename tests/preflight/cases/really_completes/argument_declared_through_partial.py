"""functools.partial declares the argument."""

# /// job
# hyperparameters = { epochs = "1" }
# ///

import argparse

parser = argparse.ArgumentParser()
import functools

functools.partial(parser.add_argument, type=int)("--epochs")
parser.parse_args()
