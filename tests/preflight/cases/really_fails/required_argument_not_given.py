"""No hyperparameter gives the required argument."""

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--data", required=True)  # finds: error bad-arguments
parser.parse_known_args()
