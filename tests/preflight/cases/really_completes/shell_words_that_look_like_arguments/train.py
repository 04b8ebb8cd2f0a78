"""Redirections, braces, `cd -` and a # inside a word aren't misread."""

# /// job
# entry_point = "run.sh"
# ///

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--epochs")
parser.add_argument("--to", nargs=3)
parser.parse_args()
