"""A loop declares the arguments, and one hyperparameter is an abbreviation."""

# /// job
# hyperparameters = { a_size = "1", b_s = "2" }
# ///

import argparse

parser = argparse.ArgumentParser()
for n in "a b".split():
    parser.add_argument("--" + n + "_size")
parser.parse_args()
