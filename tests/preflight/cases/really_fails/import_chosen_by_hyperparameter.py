"""The hyperparameter selects the branch with the failing import."""

# /// job
# hyperparameters = { fast = "1" }
# ///

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--fast", type=int)
if parser.parse_args().fast:
    import absent  # finds: error missing-module
