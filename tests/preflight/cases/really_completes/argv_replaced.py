"""The script drops its arguments before it parses them."""

# /// job
# hyperparameters = { epochs = "1" }
# ///

import argparse

parser = argparse.ArgumentParser()
import sys

sys.argv = sys.argv[:1]
parser.parse_args()
